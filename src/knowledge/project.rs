//! The record of a project whose modules are built against a provider, and of the settings that it takes.

use semver::{Version, VersionReq};
use serde::Deserialize;

use super::support::Stated;
pub use super::support::parse_version;
use super::template::{Patterns, Template};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    #[serde(skip)]
    pub name: String,
    pub title: String,
    /// Where its settings were read.
    #[serde(rename = "source")]
    pub _source: String,
    pub modules: Patterns,
    /// Modules that its build makes only for their symbol versions, and that are never installed.
    #[serde(default)]
    pub stubs: Patterns,
    /// What its modules are for, in their users' terms.
    pub feature: Option<String>,
    /// Providers whose modules come out of the same build, and so need no settings.
    #[serde(default)]
    pub built_with: Vec<String>,
    #[serde(default)]
    pub dkms: Vec<String>,
    #[serde(default)]
    pub releases: Vec<Stated>,
    pub build: Option<Build>,
    pub self_build: Option<SelfBuild>,
    pub dummy: Option<Dummy>,
    #[serde(default, rename = "recipe")]
    pub recipes: Vec<Recipe>,
    #[serde(default, rename = "trap")]
    pub traps: Vec<Trap>,
}

/// How to build it from source. Without this it is an ordinary Kbuild directory.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Build {
    /// Files, any of which marks the top of its source.
    #[serde(default)]
    pub recognise: Vec<String>,
    pub version: Option<VersionInSource>,
    /// Run at the top of its source. The word `{settings}` stands for the arguments for make, or for configure in a
    /// command that runs that.
    pub commands: Vec<Vec<Template>>,
}

/// The version is the first number after some text in a file.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VersionInSource {
    pub file: String,
    pub after: String,
}

/// A package that builds the module on the machine itself, without DKMS.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SelfBuild {
    /// The package is installed if this file is. Its line `key=` holds the arguments for make.
    pub file: String,
    pub key: String,
    /// Builds and installs the module for the running kernel.
    pub command: Vec<String>,
}

/// How to tell a build that does nothing, because its provider was not found.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dummy {
    pub without_import: String,
    pub provider: String,
    pub effect: String,
}

/// How some versions of the project are told to build against one provider.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    pub provider: String,
    pub versions: Option<Versions>,
    pub checked: Checked,
    /// Those of the project's modules that import from the provider, if not all do.
    pub used_by: Option<Patterns>,
    /// The project can be built without the provider, so these settings are only for a module that imports from it.
    #[serde(default)]
    pub optional: bool,
    /// It takes the general Kbuild settings, besides any of `make`.
    #[serde(default)]
    pub kbuild: bool,
    /// Its build finds the provider by itself.
    #[serde(default)]
    pub detected: bool,
    #[serde(default)]
    pub make: Vec<Template>,
    #[serde(default)]
    pub configure: Vec<Template>,
    #[serde(default)]
    pub rpmbuild: Vec<Template>,
    /// Where its DKMS build reads a setting that make's arguments cannot give.
    pub dkms_setting: Option<SettingFile>,
    /// Its build reads the header directory at this path, and cannot be told of another.
    pub fixed_tree: Option<String>,
    /// These settings cannot be combined with another provider's table, so the general ones serve for both.
    #[serde(default)]
    pub rejects_extra_symbols: bool,
    /// Its modules inline warnings of the provider's main header, and so show their headers without a tag.
    #[serde(default)]
    pub inlines_warnings: bool,
    /// If it cannot be built against the provider at all: the choices that remain.
    #[serde(default)]
    pub choices: Vec<String>,
    #[serde(default)]
    pub notes: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettingFile {
    /// The line goes into the first that exists, or else into the last.
    pub files: Vec<String>,
    pub line: Template,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Checked {
    /// A module built with these settings was loaded and used.
    Run,
    /// They were only read from the project's build files.
    Read,
}

/// A known way for a rebuild of some versions to go wrong.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trap {
    pub provider: String,
    pub versions: Option<Versions>,
    #[serde(default)]
    pub dkms_only: bool,
    #[serde(default)]
    pub source_only: bool,
    pub text: String,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Versions(VersionReq);

impl TryFrom<String> for Versions {
    type Error = semver::Error;

    fn try_from(text: String) -> Result<Versions, semver::Error> {
        VersionReq::parse(&text).map(Versions)
    }
}

impl std::fmt::Display for Versions {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

/// Whether a range covers a version. No range covers all; an unknown version is in no range.
pub fn covers(range: Option<&Versions>, version: Option<&Version>) -> bool {
    range.is_none_or(|range| version.is_some_and(|version| range.0.matches(version)))
}

impl Trap {
    /// The compiler's error that falling into it gives. A record writes that in double quotes.
    pub fn compiler_error(&self) -> Option<&str> {
        self.text.split('"').nth(1)
    }
}

impl Project {
    /// The recipe for a version, and whether it is known to cover that version.
    pub fn recipe_for(&self, provider: &str, version: Option<&str>) -> Option<(&Recipe, bool)> {
        let version = version.and_then(parse_version);
        let recipes = || self.recipes.iter().filter(|recipe| recipe.provider == provider);
        let covering = recipes().find(|recipe| covers(recipe.versions.as_ref(), version.as_ref()));
        // The general settings ask nothing of the project's own makefile, so they suit any version.
        Some((
            covering.or_else(|| recipes().find(|recipe| recipe.kbuild)).or_else(|| recipes().next_back())?,
            covering.is_some(),
        ))
    }

    pub fn recipes_for<'a>(&'a self, provider: &str) -> impl Iterator<Item = &'a Recipe> {
        self.recipes.iter().filter(move |recipe| recipe.provider == provider)
    }

    /// Whether the record says that one of its modules imports from a provider.
    pub fn uses(&self, module: &str, provider: &str) -> bool {
        self.recipes_for(provider).any(|recipe| recipe.used_by.as_ref().is_none_or(|users| users.matches(module)))
    }

    /// Every provider that the record mentions.
    pub fn provider_names(&self) -> impl Iterator<Item = &str> {
        let recipes = self.recipes.iter().map(|recipe| &recipe.provider);
        let traps = self.traps.iter().map(|trap| &trap.provider);
        recipes
            .chain(traps)
            .chain(self.dummy.iter().map(|dummy| &dummy.provider))
            .chain(&self.built_with)
            .map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packaging_suffixes_are_dropped() {
        for (text, version) in
            [("9.2.12-1ppa1", "9.2.12"), ("1.3-0", "1.3.0"), ("3.1.0g", "3.1.0"), ("535.54.03", "535.54.3")]
        {
            assert_eq!(parse_version(text).unwrap().to_string(), version);
        }
        assert_eq!(parse_version("git"), None);
    }
}
