//! What a package's `dkms.conf` and the administrator's files for it say. Nothing else looks at their text.

use strum::IntoEnumIterator;

use super::shell::{ANY, Assignment, Index, Script, Value};
use crate::model::error::Error;
use crate::model::{Map, Name, distinct, module_name};

/// What DKMS runs for a package that sets no `MAKE[0]`.
pub const DEFAULT_MAKE: &str = "make -C $kernel_source_dir M=$dkms_tree/$module/$module_version/build";
const REQUIRED: [&str; 3] = ["PACKAGE_NAME", "PACKAGE_VERSION", "DEST_MODULE_LOCATION"];
/// With [`Exclusive`], the settings that say whether and when DKMS builds a package.
const ABOUT_AUTOINSTALL: [&str; 4] = ["AUTOINSTALL", "BUILD_DEPENDS", "NO_WEAK_MODULES", "PRE_INSTALL"];
const ABOUT_BUILD: [&str; 5] = ["MAKE", "MAKE_MATCH", "PRE_BUILD", "BUILT_MODULE_NAME", "DEST_MODULE_NAME"];

/// By default, nothing is known.
#[derive(Clone, Default)]
pub struct DkmsConf {
    /// The last that were given outright, even if a later line may change them.
    pub name: Option<String>,
    pub version: Option<String>,
    /// Those that it names outright, as they are installed.
    pub modules: Vec<Name>,
    /// It names none, so DKMS takes the package's name for that of its only module.
    pub implies_module: bool,
    /// A setting that DKMS requires, and that is certain to be missing.
    pub lacks: Option<&'static str>,
    pub autoinstall: Value<String>,
    pub depends: Value<Vec<Name>>,
    pub exclusive: Vec<(Exclusive, String)>,
    pub no_weak_modules: Value<String>,
    /// Apart from modcheck's gate.
    pub has_pre_install: bool,
    pub pre_build: Value<String>,
    /// Each value that `MAKE` is given, with what is not known left as it is written.
    pub makes: Vec<String>,
    pub sets_make: bool,
    /// Whether it builds with one plain make, to which words can be appended.
    pub has_simple_make: bool,
    pub includes_another: bool,
    /// One of its files, which leaves all the rest unknown.
    pub unread: Option<Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumIter, strum::IntoStaticStr)]
pub enum Exclusive {
    /// The kernel has the module itself.
    #[strum(serialize = "OBSOLETE_BY")]
    ObsoleteBy,
    #[strum(serialize = "BUILD_EXCLUSIVE_KERNEL")]
    Kernel,
    #[strum(serialize = "BUILD_EXCLUSIVE_KERNEL_MIN")]
    KernelMin,
    #[strum(serialize = "BUILD_EXCLUSIVE_KERNEL_MAX")]
    KernelMax,
    #[strum(serialize = "BUILD_EXCLUSIVE_ARCH")]
    Arch,
    #[strum(serialize = "BUILD_EXCLUSIVE_CONFIG")]
    Config,
}

impl DkmsConf {
    /// Until dkms 3.1.5, `autoinstall` took `AUTOINSTALL` and `BUILD_DEPENDS` from the package's own file alone.
    pub fn read(own: &str, overrides: &[String], autoinstall_sees_overrides: bool) -> DkmsConf {
        let own = Script::read(own);
        let of_own = (!autoinstall_sees_overrides).then(|| (setting(&own, "AUTOINSTALL"), depends(&own)));
        let script = overrides.iter().fold(own, |script, text| script.followed_by(text));
        let (autoinstall, depends) = of_own.unwrap_or_else(|| (setting(&script, "AUTOINSTALL"), depends(&script)));
        let last = |name: &str| script.of(name).next_back().and_then(|it| it.value.clone());
        let exclusive = |it: Exclusive| Some((it, setting(&script, it.into()).known()?.clone()));
        let is_unset = |name: &str| script.values(name).is_some_and(|values| values.is_empty());
        let makes = || script.of("MAKE").chain(script.of("MAKE_MATCH"));
        let includes_another = script.assignments.iter().any(|it| it.name == ANY);
        DkmsConf {
            name: last("PACKAGE_NAME"),
            version: last("PACKAGE_VERSION"),
            modules: modules(&script),
            implies_module: is_unset("BUILT_MODULE_NAME"),
            lacks: REQUIRED.into_iter().find(|name| is_unset(name)),
            autoinstall,
            depends,
            exclusive: Exclusive::iter().filter_map(exclusive).collect(),
            no_weak_modules: setting(&script, "NO_WEAK_MODULES"),
            has_pre_install: last("PRE_INSTALL").is_some_and(|hook| !without_gate(&hook).is_empty()),
            pre_build: script.value("PRE_BUILD"),
            makes: script.of("MAKE").map(|make| make.text.clone()).collect(),
            sets_make: makes().next().is_some(),
            has_simple_make: !includes_another && makes().all(is_one_make),
            includes_another,
            unread: None,
        }
    }

    pub fn of_one(text: &str) -> DkmsConf {
        DkmsConf::read(text, &[], true)
    }

    /// The settings whose values a trial has bash print.
    pub fn read_by_bash() -> impl Iterator<Item = &'static str> {
        ABOUT_AUTOINSTALL.into_iter().chain(Exclusive::iter().map(Into::into))
    }

    /// The same, with those settings taken from what bash printed.
    pub fn with_run(self, run: DkmsConf) -> DkmsConf {
        let DkmsConf { autoinstall, depends, exclusive, no_weak_modules, has_pre_install, .. } = run;
        DkmsConf { autoinstall, depends, exclusive, no_weak_modules, has_pre_install, ..self }
    }

    pub fn build_depends(&self) -> &[Name] {
        self.depends.known().map_or(&[], Vec::as_slice)
    }
}

/// A file with nothing but the assignments that [`DkmsConf`] reads, or else those to one variable.
pub fn reduced(text: &str, only: Option<&str>) -> String {
    let all: Vec<&str> = DkmsConf::read_by_bash().chain(REQUIRED).chain(ABOUT_BUILD).collect();
    let is_kept = |name: &str| name == ANY || only.map_or(all.contains(&name), |only| only == name);
    // It is read as if any file came before it, so that what it adds to a value stays an addition.
    let script = Script::read(". earlier").followed_by(text);
    script.assignments[1..].iter().filter(|it| is_kept(&it.name)).map(|it| format!("{it}\n")).collect()
}

/// dkms expands each value a second time, and makes one space of each run of them.
fn setting(script: &Script, name: &str) -> Value<String> {
    let Value::Known(value) = script.value(name) else { return script.value(name) };
    let expands =
        |(at, _): (usize, &str)| value[at + 1..].starts_with(|c: char| c.is_alphanumeric() || "_{(".contains(c));
    match value.contains(['`', '"'])
        || value.contains(r"\\")
        || value.contains(r"\$")
        || value.match_indices('$').any(expands)
    {
        true => Value::Unknown,
        false => Value::Known(value.split_whitespace().collect::<Vec<_>>().join(" ")),
    }
}

fn depends(script: &Script) -> Value<Vec<Name>> {
    let values = script.values("BUILD_DEPENDS").filter(|values| values.iter().all(|it| !it.contains(['$', '`', '"'])));
    values.map_or(Value::Unknown, |values| {
        Value::Known(values.iter().flat_map(|it| it.split_whitespace()).map(Name::from).collect())
    })
}

fn modules(script: &Script) -> Vec<Name> {
    let index = |it: &Assignment| if let Index::At(index) = it.index { Some(index) } else { None };
    let renamed: Map<_, _> = script.of("DEST_MODULE_NAME").map(|it| (index(it), it)).collect();
    let installed_as = |built: &Assignment| match (index(built), renamed.get(&index(built))) {
        (Some(_), Some(renamed)) => renamed.value.clone().filter(|name| !name.is_empty()).or(built.value.clone()),
        (None, _) if !renamed.is_empty() => None,
        _ => built.value.clone(),
    };
    let built = script.of("BUILT_MODULE_NAME").filter(|name| !name.is_conditional).filter_map(installed_as);
    distinct(built.filter(|name| !name.is_empty()).map(|name| module_name(&name)))
}

/// The gate puts itself first, and the package's own hook after `--`.
fn without_gate(hook: &str) -> &str {
    let own = hook.split_once(" dkms hook ").map(|(_, rest)| rest.split_once(" -- ").map_or("", |(_, own)| own));
    own.unwrap_or(hook).trim()
}

fn is_one_make(Assignment { name, index, text, .. }: &Assignment) -> bool {
    let starts_with_make = matches!(text.split(' ').next(), Some("make" | "'make'"));
    let adds_words =
        ["${MAKE[0]} ".to_owned(), format!("${{MAKE[0]:-{DEFAULT_MAKE}}} ")].iter().any(|it| text.starts_with(it));
    let is_one_command = !text.contains([';', '&', '|', '>', '#', '`', '\n']);
    name == "MAKE" && *index == Index::At(0) && is_one_command && (starts_with_make || adds_words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_have_the_names_that_they_are_installed_under() {
        let conf = DkmsConf::of_one(
            "PACKAGE_NAME=gpu-current\nBUILT_MODULE_NAME=(gpu gpu-drm extra)\nDEST_MODULE_NAME[0]=$PACKAGE_NAME
DEST_MODULE_NAME[1]=\"$PACKAGE_NAME-drm\"\nx && BUILT_MODULE_NAME[3]=perhaps",
        );
        assert_eq!(conf.modules, ["gpu_current", "gpu_current_drm", "extra"]);
    }

    #[test]
    fn an_old_autoinstall_does_not_see_an_override() {
        let read =
            |sees: bool| DkmsConf::read("AUTOINSTALL=yes", &["AUTOINSTALL=\nBUILD_EXCLUSIVE_KERNEL=^5".into()], sees);
        assert_eq!([read(true).autoinstall, read(false).autoinstall], [Value::Unset, Value::Known("yes".into())]);
        assert_eq!(read(false).exclusive, [(Exclusive::Kernel, "^5".into())]);
    }

    #[test]
    fn a_value_that_dkms_expands_again_is_unknown() {
        let exclusive = |value: &str| DkmsConf::of_one(&format!("BUILD_EXCLUSIVE_KERNEL='{value}'")).exclusive.len();
        assert_eq!([exclusive("^$kernelver"), exclusive(r"^(5\.4$|6)$")], [0, 1]);
    }

    #[test]
    fn a_line_of_several_assignments_is_not_the_environment_of_the_next() {
        for next in ["NAMES=(a b)\nfor i in 0 1; do PLACE[i]=/updates; done", "echo done", "# why\ntrue"] {
            let conf = DkmsConf::of_one(&format!("PACKAGE_NAME=acme AUTOINSTALL=yes CLEAN=true\n{next}\n"));
            assert_eq!(conf.autoinstall.known().map(String::as_str), Some("yes"), "{next}");
        }
        assert!(DkmsConf::of_one("CLEAN=true AUTOINSTALL=yes true\n").autoinstall == Value::Unset);
    }

    #[test]
    fn a_reduced_file_still_adds_to_the_one_before_it() {
        let reduced = reduced("secret=1\nMAKE[0]+=\" V=1\"", None);
        assert_eq!(DkmsConf::read("MAKE=make", std::slice::from_ref(&reduced), true).makes[1], "make V=1", "{reduced}");
        assert!(!reduced.contains("secret"));
    }
}
