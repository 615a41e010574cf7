//! The JSON reports of many machines, each in a file that is named after its machine.

use std::path::{Path, PathBuf};

use super::file::{self, TABLE_LIMIT, unreadable};
use crate::model::error::{Error, Result};
use crate::model::summary::NodeReport;

/// Each node's name and report, from files and from the `.json` files in directories.
pub fn read(paths: &[PathBuf]) -> Result<Vec<(String, Result<NodeReport>)>> {
    let mut files: Vec<PathBuf> = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let entries =
            path.read_dir().map_err(|error| unreadable(path, &error))?.filter_map(|entry| Some(entry.ok()?.path()));
        let mut found: Vec<PathBuf> =
            entries.filter(|file| file.extension().is_some_and(|end| end == "json")).collect();
        if found.is_empty() {
            return Err(Error::at(path, "has no .json report in it"));
        }
        found.sort();
        files.append(&mut found);
    }
    let stems: crate::model::Set<_> = files.iter().map(|file| file.file_stem()).collect();
    let name = |file: &Path| match file.file_stem().filter(|_| stems.len() == files.len()) {
        Some(stem) => stem.to_string_lossy().into_owned(),
        None => file.display().to_string(),
    };
    Ok(files.iter().map(|file| (name(file), parse(file))).collect())
}

fn parse(path: &Path) -> Result<NodeReport> {
    let bytes = file::read_given(path, TABLE_LIMIT)?;
    let report: NodeReport = serde_json::from_str(&bytes.text())
        .map_err(|error| Error::at(path, format!("is not a report from `--format json`: {error}")))?;
    if report.schema == 1 {
        Ok(report)
    } else {
        Err(Error::at(path, "is a report in a newer form; use a newer modcheck"))
    }
}
