//! What a connector tells users of its options.

/// The options of a connector. `graphferry options`, the man page and the tables under `docs/` are made from it.
#[derive(Debug)]
pub struct Reference {
    /// The connector's name.
    pub name: &'static str,
    /// Its options, by where they apply.
    pub groups: &'static [OptionGroup],
}

/// Options that apply in the same place.
#[derive(Debug)]
pub struct OptionGroup {
    /// That place, such as `Reading`.
    pub title: &'static str,
    /// The options.
    pub entries: &'static [OptionEntry],
}

/// An option, or several that go together.
#[derive(Debug)]
pub struct OptionEntry {
    /// The names. A part in capitals, as in `filter.NAME`, is the user's to choose.
    pub names: &'static [&'static str],
    /// What holds without it, in Markdown; empty if that goes without saying.
    pub default: &'static str,
    /// What it does, in Markdown. Links start from the page that shows it.
    pub meaning: &'static str,
}

impl Reference {
    /// The name of each option, once for each group that has it.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.groups.iter().flat_map(|group| group.entries).flat_map(|entry| entry.names).copied()
    }
}

/// Declares a connector's [`Reference`] as the constant `REFERENCE`. `docs/connectors.md` has an example.
#[macro_export]
macro_rules! reference {
    ($name:literal; $($title:literal {
        $($(#[doc = $line:literal])+ $($option:literal),+ $(= $default:literal)?;)+
    })+) => {
        /// The options, as users read of them.
        pub const REFERENCE: $crate::Reference = $crate::Reference {
            name: $name,
            groups: &[$($crate::OptionGroup {
                title: $title,
                entries: &[$($crate::OptionEntry {
                    names: &[$($option),+],
                    default: concat!("" $(, $default)?),
                    meaning: concat!($($line),+).trim_ascii_start(),
                }),+],
            }),+],
        };
    };
}
