//! Jobs as they are translated.
