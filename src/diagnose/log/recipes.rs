//! A project's settings in words, for when the machine, and so its paths and the project's version, are not known.

use crate::knowledge::project::{Checked, Project, Recipe};
use crate::knowledge::provider::Provider;
use crate::knowledge::template::{Values, fill_all};
use crate::model::finding::{Code, Finding, Fix};
use crate::model::prose::distinct;

const TREE: &str = "TREE";
const TABLE_FOLDER: &str = "TABLE_FOLDER";

/// Adds the ways to build a module against a provider: the newest release's as the fix, the others' as notes.
pub fn rebuild_against(mut finding: Finding, project: Option<&Project>, provider: &Provider) -> Finding {
    let title = &provider.title;
    let recipes: Vec<&Recipe> = project.iter().flat_map(|project| project.recipes_for(&provider.name)).collect();
    match project.zip(recipes.last()) {
        None => finding.fixes.push(Fix::new(format!("rebuild it {}", in_general(provider)))),
        Some((_, newest)) if !newest.choices.is_empty() => finding.fixes.extend(newest.choices.iter().map(Fix::new)),
        Some((project, newest)) => {
            let way = how(newest, provider);
            let older = recipes.iter().filter_map(|recipe| Some((recipe.versions.as_ref()?, how(recipe, provider))));
            let older: Vec<_> = older.filter(|(_, other)| *other != way).collect();
            let versions = newest.versions.as_ref().filter(|_| !older.is_empty());
            let versions = versions.map(|versions| format!(" {versions}")).unwrap_or_default();
            finding.fixes.push(Fix::new(format!("rebuild {}{versions} {way}", project.title)));
            finding.notes.extend(older.iter().map(|(versions, way)| format!("Rebuild versions {versions} {way}.")));
            finding.notes.extend(where_to_set(project, newest));
            finding.notes.extend(legend(&way, provider));
            if newest.checked == Checked::Read {
                finding
                    .notes
                    .push(format!("This fix was read from {}'s build files, and has not been run.", project.title));
            }
        }
    }
    if provider.replaces_headers() && finding.code != Code::HeaderMix && recipes.iter().all(|recipe| !recipe.detected) {
        finding
            .notes
            .push(format!("{title}'s Module.symvers alone gives a module that loads and then corrupts memory."));
    }
    finding.notes = distinct(finding.notes);
    finding
}

fn values() -> Values {
    let values = Values::default().with("tree", TREE).with("table", format!("{TREE}/Module.symvers"));
    values.with("table_folder", TABLE_FOLDER).with("kernel", "KERNEL").with("arch", "ARCH").with("version", "VERSION")
}

fn in_general(provider: &Provider) -> String {
    match provider.replaces_headers() {
        true => format!("against {}'s headers and its Module.symvers together", provider.title),
        false => format!("against the Module.symvers of {} as it is installed", provider.title),
    }
}

fn how(recipe: &Recipe, provider: &Provider) -> String {
    let given = |tool: &str, settings| {
        let settings = fill_all(settings, &values()).filter(|settings| !settings.is_empty())?;
        Some(format!("with `{tool} {}`", settings.join(" ")))
    };
    let detected = || recipe.detected.then(|| format!("once {} is installed for this kernel", provider.title));
    let own = given("make", &recipe.make).or_else(|| given("./configure", &recipe.configure)).or_else(detected);
    match (own, recipe.kbuild) {
        (Some(own), true) => format!("{own}, {}", in_general(provider)),
        (own, _) => own.unwrap_or_else(|| in_general(provider)),
    }
}

/// For the builds that nobody starts by hand.
fn where_to_set(project: &Project, recipe: &Recipe) -> Vec<String> {
    let own = project.self_build.as_ref().map(|build| {
        let (key, file, command) = (&build.key, &build.file, build.command.join(" "));
        format!("Where its package builds it, add that setting to {key}= in {file}, and run `{command}`.")
    });
    let dkms = recipe.dkms_setting.as_ref().and_then(|setting| {
        let versions = recipe.versions.as_ref().map(|versions| format!(", versions {versions}")).unwrap_or_default();
        Some(format!(
            "Under DKMS{versions} read this line from {}: {}",
            setting.files.last()?,
            setting.line.fill(&values())?
        ))
    });
    let fixed = recipe.fixed_tree.as_ref().map(|tree| format!("Its build reads {tree}, which must be this kernel's."));
    [own, dkms, fixed].into_iter().flatten().collect()
}

/// What the words in capitals stand for.
fn legend(way: &str, provider: &Provider) -> Vec<String> {
    let mut trees = provider.devel.trees.iter().filter_map(|tree| tree.fill(&values()));
    let example = trees.find(|tree| !tree.contains("dkms")).map(|tree| format!(", such as {tree}")).unwrap_or_default();
    let meanings = [
        (TREE, format!("the development tree of {} for that kernel{example}", provider.title)),
        (TABLE_FOLDER, "the folder of its Module.symvers for that kernel".to_owned()),
    ];
    meanings
        .iter()
        .filter(|(word, _)| way.contains(word))
        .map(|(word, meaning)| format!("{word} is {meaning}."))
        .collect()
}
