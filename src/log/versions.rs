//! The versions that stand beside names, in directories and in packages: `drbd-9.2.3/`, `drbd/9.2.3`, `kmod-drbd-9.2.3`.

use super::messages::Log;
use crate::formats::log_pattern::{Slot, is_word};
use crate::model::Name;

/// A package manager's log names thousands.
const MOST: usize = 4000;
/// What packagers add to the name of a project, for the package of its modules.
const SUFFIXES: [&str; 6] = ["-dkms", "-kmod", "-kmp-", "-kernel-", "-module-", "-modules-"];

pub fn gather(text: &[u8], log: &mut Log) {
    for dot in memchr::memchr_iter(b'.', text).filter(|dot| text.get(dot + 1).is_some_and(u8::is_ascii_digit)) {
        if let Some(mention) = mention(text, dot).filter(|_| log.mentioned_versions.len() < MOST) {
            log.mentioned_versions.insert(mention);
        }
    }
}

/// `dot` is the first of the version.
fn mention(text: &[u8], dot: usize) -> Option<(Name, Name)> {
    let start = dot - Slot::Number.at_end(&text[..dot])?;
    let [before @ .., separator @ (b'-' | b'/' | b'_')] = &text[..start] else { return None };
    let (before, name) = before.split_at(before.len() - Slot::Name.at_end(before)?);
    let length = text[start..].iter().take(40).position(|byte| !byte.is_ascii_digit() && *byte != b'.')?;
    let name = str::from_utf8(name).ok().filter(|name| name.starts_with(char::is_alphabetic))?;

    let dashed = format!("{name}-");
    let stem = SUFFIXES.iter().filter_map(|suffix| dashed.find(suffix)).min().map(|end| &name[..end]);
    // A package with the bare name often holds the project's tools, which have versions of their own.
    let after = text[start..].iter().take(80).find(|byte| !is_word(**byte) && !b".-+~".contains(byte));
    let is_directory = *separator == b'/'
        || matches!(after, Some(b'/' | b']'))
        || (before.ends_with(b"/") && !text[start + length..].starts_with(b"-"));
    let project = name.strip_prefix("kmod-").or(stem).or(is_directory.then_some(name))?;
    Some((project.into(), Name::from_utf8(&text[start..start + length]).ok()?))
}
