//! Writes the table as TOML, one change on a line.

use anyhow::Result;
use toml::Value;

use crate::kernel::Kernel;
use crate::model::api_change::{ApiChange, When};

pub fn render(changes: &[ApiChange], kernels: &[Kernel]) -> Result<String> {
    let series: Vec<_> = kernels.iter().map(|kernel| kernel.series.as_str()).collect();
    Ok(format!(
        "# Changes to the kernel's API for modules, compared across Debian's {} for x86-64.\n\
         # tools/api-changes/run writes this file. To change it, edit tools/api-changes/watch.txt.\n\
         changes = [\n{}]\n",
        series.join(", "),
        changes.iter().map(line).collect::<Result<String>>()?
    ))
}

fn line(change: &ApiChange) -> Result<String> {
    let mut fields = vec![("name", Value::from(change.name.as_str())), ("kind", Value::try_from(change.kind)?)];
    match &change.when {
        When::In(release) => fields.push(("release", release.as_str().into())),
        When::Between { after, by } => {
            fields.extend(after.iter().map(|after| ("after", after.as_str().into())));
            fields.push(("by", by.as_str().into()));
        }
    }
    fields.extend(change.replacement.iter().map(|name| ("replacement", name.as_str().into())));
    fields.extend(change.differs.iter().map(|how| ("differs", how.as_str().into())));
    let fields: Vec<_> = fields.iter().map(|(key, value)| format!("{key} = {value}")).collect();
    Ok(format!("  {{ {} }},\n", fields.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::api_change::ChangeKind;
    use crate::model::release::Release;

    #[test]
    fn only_what_is_known_is_written() {
        let when = When::Between { after: None, by: Release::new("5.10") };
        let change =
            ApiChange { name: "s.a".into(), kind: ChangeKind::MemberRemoved, when, replacement: None, differs: None };
        assert_eq!(line(&change).unwrap(), "  { name = \"s.a\", kind = \"member-removed\", by = \"5.10\" },\n");
    }
}
