//! The table of changes to the kernel's API, for a failed build whose headers are not at hand.

use std::sync::LazyLock;

use serde::Deserialize;

use super::parse_toml;
use crate::model::Name;
use crate::model::api_change::{ApiChange, ChangeKind, When};
use crate::model::error::ParseError;
use crate::model::release::Release;

/// Parsed on first use, since most commands never need it.
static CHANGES: LazyLock<Vec<ApiChange>> =
    LazyLock::new(|| parse(include_str!("../../kernels/api/changes.toml")).expect("a test reads the embedded table"));

/// The changes to an identifier, a `struct.member` or a header's path, oldest first.
pub fn of(name: &str) -> &'static [ApiChange] {
    let start = CHANGES.partition_point(|change| change.name.as_str() < name);
    let count = CHANGES[start..].partition_point(|change| change.name == name);
    &CHANGES[start..start + count]
}

/// The changes to members of this name in any struct, for a message that does not name the struct.
pub fn of_any_member(member: &str) -> impl Iterator<Item = &'static ApiChange> {
    CHANGES.iter().filter(move |change| {
        !matches!(change.kind, ChangeKind::HeaderMoved | ChangeKind::HeaderRemoved)
            && change.name.split_once('.').is_some_and(|(_, name)| name == member)
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    changes: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Name,
    kind: ChangeKind,
    release: Option<String>,
    after: Option<String>,
    by: Option<String>,
    replacement: Option<Name>,
    differs: Option<String>,
}

fn parse(text: &str) -> Result<Vec<ApiChange>, ParseError> {
    let change = |Entry { name, kind, release, after, by, replacement, differs }| {
        let when = match (release, after, by) {
            (Some(release), None, None) => When::In(Release::new(release)),
            (None, after, Some(by)) => When::Between { after: after.map(Release::new), by: Release::new(by) },
            _ => return Err(ParseError::new(format!("{name} needs either `release` or `by`"))),
        };
        Ok(ApiChange { name, kind, when, replacement, differs })
    };
    let mut changes = parse_toml::<Table>(text)?.changes.into_iter().map(change).collect::<Result<Vec<_>, _>>()?;
    changes.sort_by(|a, b| (&a.name, a.when.by()).cmp(&(&b.name, b.when.by())));
    Ok(changes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_embedded_table_has_each_form_of_name() {
        let facts = |name| -> Vec<_> {
            of(name)
                .iter()
                .map(|change| (change.kind, change.when.to_string(), change.replacement.as_deref()))
                .collect()
        };
        assert_eq!(facts("del_timer_sync"), [(ChangeKind::Renamed, "in 6.15".into(), Some("timer_delete_sync"))]);
        assert_eq!(facts("asm/unaligned.h"), [(ChangeKind::HeaderMoved, "in 6.12".into(), Some("linux/unaligned.h"))]);
        assert_eq!(facts("class.devnode"), [(ChangeKind::MemberType, "in 6.2".into(), None)]);
        assert!(of_any_member("devnode").any(|change| change.name == "class.devnode"));
        assert!(of("no_such_name").is_empty() && of_any_member("h").next().is_none());
    }

    #[test]
    fn only_a_replacement_that_is_not_the_same_has_a_difference() {
        for change in CHANGES.iter().filter(|change| change.differs.is_some()) {
            assert!(change.replacement.is_some() && !change.kind.keeps_meaning(), "{}", change.name);
        }
        assert!(of("MAX_ORDER")[0].differs.is_some());
    }

    #[test]
    fn a_name_s_changes_are_ordered_by_release() {
        let text = r#"changes = [
            { name = "f", kind = "removed", after = "6.9", by = "6.12" },
            { name = "f", kind = "arguments", release = "6.4" }]"#;
        let kinds: Vec<_> = parse(text).unwrap().iter().map(|change| change.kind).collect();
        assert_eq!(kinds, [ChangeKind::Arguments, ChangeKind::Removed]);
    }

    #[test]
    fn an_entry_needs_a_release_or_bounds_but_not_both() {
        for when in ["", r#", after = "6.1""#, r#", release = "6.4", by = "6.12""#] {
            let error = parse(&format!(r#"changes = [{{ name = "f", kind = "removed"{when} }}]"#)).unwrap_err();
            assert!(error.message.starts_with("f needs"), "{error}");
        }
    }
}
