//! What the readers of other tools' job files share.
