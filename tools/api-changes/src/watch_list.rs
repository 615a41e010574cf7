//! The names to follow, and what is known of them beyond the headers. `watch.txt` describes its own format.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use crate::kernel::Kernel;
use crate::model::Name;
use crate::model::api_change::ChangeKind;
use crate::model::release::Release;

pub struct Fact {
    pub kind: ChangeKind,
    pub release: Option<Release>,
    pub replacement: Option<Name>,
    pub differs: Option<String>,
    pub has_source: bool,
}

pub type WatchList = BTreeMap<String, Vec<Fact>>;

pub fn parse(text: &str) -> Result<WatchList> {
    let mut list = WatchList::new();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let (fields, note) = line.split_once(" | ").map_or((line, None), |(fields, note)| (fields, Some(note)));
        match fields.split_whitespace().collect::<Vec<_>>().as_slice() {
            [] => {}
            ["watch", names @ ..] => names.iter().for_each(|name| _ = list.entry((*name).to_owned()).or_default()),
            [name, fields @ ..] => {
                list.entry((*name).to_owned()).or_default().push(fact(fields, note).context(line.to_owned())?)
            }
        }
    }
    Ok(list)
}

fn fact(fields: &[&str], note: Option<&str>) -> Result<Fact> {
    let [kind, release, replacement, source @ ..] = fields else { bail!("a fact has four or five fields") };
    ensure!(*release == "-" || !source.is_empty(), "an exact release needs its source");
    let kind: ChangeKind = toml::Value::from(*kind).try_into()?;
    ensure!(!kind.keeps_meaning() || note.is_some(), "this kind needs a note of what shows that it means the same");
    Ok(Fact {
        kind,
        differs: note.filter(|_| !kind.keeps_meaning()).map(str::to_owned),
        release: (*release != "-").then(|| Release::new(*release)),
        replacement: (*replacement != "-").then(|| (*replacement).into()),
        has_source: !source.is_empty(),
    })
}

/// Puts every member in place of `struct.*`, and adds every export that became GPL-only.
pub fn expand(mut list: WatchList, kernels: &[Kernel]) -> Result<WatchList> {
    let owners: Vec<String> = list.keys().filter_map(|name| name.strip_suffix(".*")).map(str::to_owned).collect();
    for owner in owners {
        list.remove(&format!("{owner}.*"));
        let members: Vec<_> = kernels.iter().flat_map(|kernel| kernel.members(&owner)).collect();
        ensure!(!members.is_empty(), "no kernel has a struct {owner}");
        for (_, member) in members {
            list.entry(format!("{owner}.{}", member.name)).or_default();
        }
    }
    for pair in kernels.windows(2) {
        for (name, _) in
            pair[0].exports.iter().filter(|(name, gpl)| !**gpl && pair[1].exports.get(*name) == Some(&true))
        {
            list.entry(name.clone()).or_default();
        }
    }
    Ok(list)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_the_members_in_any_kernel() {
        let kernel = |series, text: &str| Kernel::new(series, vec![("a.h".into(), text.into())], "");
        let kernels = [kernel("1", "struct s { int a; };"), kernel("2", "struct s { int b; };")];
        let list = expand(parse("# note\nwatch f s.*").unwrap(), &kernels).unwrap();
        assert_eq!(list.keys().collect::<Vec<_>>(), ["f", "s.a", "s.b"]);
    }

    #[test]
    fn a_release_without_a_source_or_an_unknown_kind_is_refused() {
        assert!(parse("f removed 6.4 -").is_err() && parse("f vanished - -").is_err());
    }

    #[test]
    fn a_rename_needs_a_reason_and_any_other_note_is_a_difference() {
        let differs = |line| parse(line).map(|list| list["f"][0].differs.clone());
        assert!(differs("f renamed - g").is_err());
        assert_eq!(differs("f renamed - g | the same body").unwrap(), None);
        assert_eq!(differs("f removed - g | it sleeps").unwrap().as_deref(), Some("it sleeps"));
    }
}
