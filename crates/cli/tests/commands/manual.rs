//! The README and the pages under `docs/`: their commands and their links.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use graphferry_testkit::{repository, skip};
use regex::Regex;

use crate::Folder;

/// What tells that a command needs a server or Spark, or never ends.
const NOT_RUN: [&str; 8] = [
    "://",
    "--every",
    "spark",
    "graphferry nebula-",
    "graphferry hugegraph-loader",
    "plan struct.json",
    "plan job.conf  ",
    "run job.conf -- ",
];

fn pages() -> Vec<PathBuf> {
    let docs = repository().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut pages: Vec<_> = docs.filter(|path| path.extension().is_some_and(|end| end == "md")).collect();
    pages.sort();
    [vec![repository().join("README.md")], pages].concat()
}

/// The text of a page outside its code blocks, and the lines of those for a shell.
fn read(page: &Path) -> (String, Vec<String>) {
    let text = fs::read_to_string(page).unwrap().replace("\\\n", "");
    let blocks = text.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix("sh\n"));
    let lines = blocks.flat_map(str::lines).filter(|line| !line.trim().is_empty());
    (text.split("```").step_by(2).collect(), lines.map(|line| line.replace("cargo run --", "graphferry")).collect())
}

/// The arguments that a line gives to graphferry, without those that follow `--`.
fn arguments(line: &str) -> Option<Vec<String>> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("no shell takes {line}"));
    let is_command = |at: usize| at == 0 || words[at - 1] == "|" || words[..at].iter().all(|word| word.contains('='));
    let start = (0..words.len()).find(|&at| words[at] == "graphferry" && is_command(at))?;
    Some(words.into_iter().skip(start + 1).take_while(|word| !["--", "|", ">"].contains(&word.as_str())).collect())
}

fn shell(folder: &Path, script: &str) -> Result<(), String> {
    let binaries = Path::new(env!("CARGO_BIN_EXE_graphferry")).parent().unwrap();
    let output = Command::new("bash")
        .args(["-o", "pipefail", "-c", script])
        .current_dir(folder)
        .env_clear()
        .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
        .env("REPOSITORY", repository())
        .stdin(Stdio::null())
        .output()
        .unwrap();
    if output.status.success() { Ok(()) } else { Err(format!("{script}\n{}", String::from_utf8_lossy(&output.stderr))) }
}

#[test]
fn its_commands_work() {
    let (root, empty) = (tempfile::tempdir().unwrap(), Folder(tempfile::tempdir().unwrap()));
    let examples = r#"mkdir files && cd files && tar -cC "$REPOSITORY" --exclude='*.graph' examples | tar -x"#;
    shell(root.path(), &format!("{examples}\n{}", include_str!("manual.sh"))).unwrap();
    let (mut faults, mut ran, mut left) = (Vec::new(), 0, 0);
    for page in pages() {
        let name = page.file_name().unwrap().to_str().unwrap();
        let folder = root.path().join(name);
        for line in read(&page).1 {
            match arguments(&line) {
                Some(arguments) if NOT_RUN.iter().any(|mark| line.contains(mark)) => {
                    println!("only its flags are checked: {name}: {line}");
                    let output = empty.command("").args(arguments).arg("--help").output().unwrap();
                    let fault = format!("{name}: {line}\n{}", String::from_utf8_lossy(&output.stderr));
                    faults.extend((!output.status.success()).then_some(fault));
                    left += 1;
                }
                Some(_) => {
                    if !folder.exists() {
                        let copy =
                            format!("cp -r files {name} && if [ -d files/{name} ]; then cp files/{name}/* {name}; fi");
                        shell(root.path(), &copy).unwrap();
                    }
                    faults.extend(shell(&folder, &line).err().map(|fault| format!("{name}: {fault}")));
                    ran += 1;
                }
                None => println!("another program's: {name}: {line}"),
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(ran > 30, "only {ran} commands were found");
    skip(&format!("{ran} commands ran; of {left} that need a server or never end, only the flags were checked"));
}

#[test]
fn its_links_lead_somewhere_and_the_readme_lists_every_page() {
    let (link, code) = (Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap(), Regex::new("`[^`\n]*`").unwrap());
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|character: char| !character.is_alphanumeric() && !"-_".contains(character), "")
    };
    let (pages, mut faults) = (pages(), Vec::new());
    let readme = read(&pages[0]).0;
    for page in &pages {
        let name = page.file_name().unwrap().to_str().unwrap();
        for found in link.captures_iter(&code.replace_all(&read(page).0, "")) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |wanted| read(&target).0.lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
            if !target.exists() || found.get(2).is_some_and(|wanted| !has(wanted.as_str())) {
                faults.push(format!("{name}: {}", &found[0]));
            }
        }
        if *page != pages[0] && !readme.contains(&format!("(docs/{name})")) {
            faults.push(format!("the README does not list {name}"));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_binary_describes_itself() {
    let folder = Folder::new();
    assert!(folder.run("options", 0).out.contains("kafka, pulsar"));
    let bolt = folder.run("options bolt", 0).out;
    assert!(bolt.contains("Seconds that the server can be silent [default: 180]") && !bolt.contains("]("), "{bolt}");
    assert!(folder.run("options nebla", 2).err.contains("did you mean `nebula`"));
    let man = folder.run("man", 0).out;
    for part in [".SS verify", r"\-\-delete\-extras", r"\-\-max\-rejects N|P%", "address_map"] {
        assert!(man.contains(part), "{part}");
    }
    let complete = "source <(graphferry completions bash); COMP_WORDS=(graphferry sync --max-d) COMP_CWORD=2
        _graphferry graphferry --max-d sync; [[ ${COMPREPLY[*]} = --max-deletes ]]";
    shell(folder.0.path(), complete).unwrap();
}
