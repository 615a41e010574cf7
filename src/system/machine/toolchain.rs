//! The headers, compiler and tools that a kernel's modules are built with. Nothing is run.

use std::path::{Path, PathBuf};

use crate::failures::toolchain::{Role, Tool};
use crate::knowledge::family::{File, Packaging};
use crate::model::package::Package;
use crate::model::probe::Probe;
use crate::model::{Map, Set};
use crate::system::io::root::Root;
use crate::system::kernel::target::Target;

/// Where a package manager's hook finds programs.
pub const PATH: [&str; 6] = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
/// What Kbuild reads for every module.
const KBUILD_FILES: [&str; 4] = ["Makefile", "scripts", "include/config/auto.conf", "include/generated/autoconf.h"];

/// The first words of the names of the packages that hold the tools of a build.
const TOOLS: [&str; 14] = [
    "gcc", "g++", "cpp", "clang", "lld", "llvm", "binutils", "make", "pahole", "dwarves", "glibc", "libc6", "elfutils",
    "rustc",
];

/// The compilers, linkers and the like, and all that they depend on.
pub fn tools_among(packages: &[Package]) -> Set<&str> {
    let is_tool = |name: &&str| {
        name.starts_with("linux-kbuild") || name.split('-').next().is_some_and(|word| TOOLS.contains(&word))
    };
    let by_name: Map<&str, &Package> = packages.iter().map(|package| (&*package.name, package)).collect();
    let (mut pending, mut tools): (Vec<&str>, Set<&str>) =
        (by_name.keys().copied().filter(is_tool).collect(), Set::default());
    while let Some(name) = pending.pop() {
        let package = by_name.get(name).filter(|_| tools.insert(name));
        pending.extend(package.iter().flat_map(|package| &package.depends).map(String::as_str));
    }
    tools
}

/// The package that has a program which builds call. A compiler's is named without the target's prefix.
pub fn package_of(program: &str, packaging: Option<Packaging>) -> Option<&str> {
    let name = program.rsplit('/').next()?;
    let name = name.rsplit_once("-gnu-").map_or(name, |(_, name)| name);
    let is_rpm = matches!(packaging, Some(Packaging::Rhel | Packaging::Suse));
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').trim_end_matches('-');
    Some(match stem {
        "cc" => "gcc",
        "g++" | "c++" if is_rpm => "gcc-c++",
        "ld" | "as" | "ar" | "nm" | "objcopy" | "objdump" | "readelf" | "strip" => "binutils",
        "ld.lld" => "lld",
        "pahole" if is_rpm => "dwarves",
        "awk" => "gawk",
        "gcc" | "g++" | "clang" | "make" | "pahole" | "bc" | "bison" | "flex" | "gawk" | "patch" | "perl" | "zstd" => {
            name
        }
        _ if stem.starts_with("llvm-") => "llvm",
        _ => return None,
    })
}

fn in_headers(target: &Target, relative: &str) -> Option<String> {
    Some(format!("{}/{relative}", target.values.get("kernel_build")?))
}

fn header_text(target: &Target, relative: &str) -> Option<String> {
    target.root().text(in_headers(target, relative)?)
}

/// The Makefile that the one in the kernel's build directory only includes, as Debian's and SUSE's do.
fn included_makefile(target: &Target) -> Option<String> {
    let text = header_text(target, "Makefile")?;
    let path = text.lines().take(8).find_map(|line| line.strip_prefix("include "))?.trim();
    let is_literal = path.ends_with("/Makefile") && !path.contains('$');
    is_literal.then(|| if path.starts_with('/') { Some(path.to_owned()) } else { in_headers(target, path) })?
}

/// A file without which no module builds, and which the installed headers lack.
pub fn missing_header_file(target: &Target) -> Option<String> {
    let (root, build) = (target.root(), target.values.get("kernel_build")?);
    // A directory that was copied for its table has only some files.
    let is_meant_whole =
        ["Kconfig", "include/config/auto.conf"].iter().any(|file| root.exists(format!("{build}/{file}")))
            || root.resolve(build).and_then(|dir| root.entries(&dir)).is_ok_and(|entries| entries.is_empty());
    let included = included_makefile(target);
    let files = KBUILD_FILES.iter().filter(|file| included.is_none() || **file != "scripts");
    let mut needed = files.map(|file| format!("{build}/{file}")).chain(
        included
            .iter()
            .flat_map(|makefile| [makefile.clone(), format!("{}scripts", makefile.trim_end_matches("Makefile"))]),
    );
    is_meant_whole.then(|| needed.find(|path| root.probe(path).is_absent()))?
}

/// The release that the installed headers put in a module's vermagic.
pub fn release_of_headers(target: &Target) -> Option<String> {
    let text = header_text(target, "include/generated/utsrelease.h")?;
    Some(text.lines().find_map(|line| line.strip_prefix("#define UTS_RELEASE "))?.trim().trim_matches('"').to_owned())
}

/// The first line of `--version` from the compiler that built the kernel.
pub fn kernel_compiler(target: &Target) -> Option<String> {
    let files = target.machine.kernel_files(File::Config, &target.values);
    files.chain(in_headers(target, "include/config/auto.conf")).find_map(|path| {
        let text = target.root().text(path)?;
        let value = text.lines().find_map(|line| line.strip_prefix("CONFIG_CC_VERSION_TEXT="))?;
        Some(value.trim().trim_matches('"').to_owned())
    })
}

/// The values that a Makefile gives a variable, in order.
fn assigned<'t>(makefile: &'t str, name: &'t str) -> impl DoubleEndedIterator<Item = &'t str> {
    makefile.lines().filter_map(move |line| {
        let rest = line.strip_prefix("override ").unwrap_or(line).strip_prefix(name)?.trim_start();
        Some(rest.strip_prefix(':').unwrap_or(rest).strip_prefix('=')?.trim())
    })
}

/// The gcc that a Makefile's `CC` names. Debian sets it in `.kernelvariables`, and Ubuntu in the Makefile itself.
fn gcc_in(makefile: &str) -> Option<String> {
    let word = assigned(makefile, "CC").rfind(|value| value.contains("gcc"))?.rsplit(' ').next()?;
    let prefix = assigned(makefile, "CROSS_COMPILE").rfind(|value| !value.contains('$')).unwrap_or_default();
    Some(word.replace("$(CROSS_COMPILE)", prefix)).filter(|program| !program.contains('$'))
}

fn compiler(target: &Target) -> Tool {
    let tool = |program: String, is_certain| Tool { role: Role::Compiler, program, is_certain };
    if is_enabled(target, "CC_IS_CLANG") {
        return tool("clang".to_owned(), true);
    }
    let makefile = || target.root().text(included_makefile(target).or_else(|| in_headers(target, "Makefile"))?);
    // A package may have been read without the file that overrides its Makefile.
    let by_makefile = || gcc_in(&makefile().filter(|text| !text.contains(".kernelvariables"))?);
    let named = header_text(target, ".kernelvariables").and_then(|text| gcc_in(&text)).or_else(by_makefile);
    named.map(|program| tool(program, true)).unwrap_or_else(|| {
        // Only Debian and Ubuntu have their headers call the very compiler that built the kernel.
        let text = kernel_compiler(target).filter(|_| target.family.packaging() == Some(Packaging::Deb));
        let program = text.as_deref().and_then(|text| text.split(' ').next()).filter(|name| name.contains("gcc"));
        tool(program.unwrap_or("gcc").to_owned(), false)
    })
}

fn is_enabled(target: &Target, option: &str) -> bool {
    target.config.as_ref().is_some_and(|config| config.enabled(option))
}

/// What this kernel's build calls for any module.
pub fn tools(target: &Target) -> Vec<Tool> {
    let tool = |role, program: &str| Tool { role, program: program.to_owned(), is_certain: true };
    // Without vmlinux, Kbuild skips the BTF step.
    let makes_btf = is_enabled(target, "DEBUG_INFO_BTF_MODULES")
        && in_headers(target, "vmlinux").is_some_and(|path| target.root().exists(path));
    let linker = is_enabled(target, "LD_IS_LLD").then(|| tool(Role::Linker, "ld.lld"));
    let btf = makes_btf.then(|| tool(Role::Btf, "pahole"));
    [tool(Role::Make, "make"), compiler(target)].into_iter().chain(linker).chain(btf).collect()
}

/// Whether a root has its programs at all. A snapshot has none, and nor has a copy of a machine's kernels.
pub fn holds_programs(root: &Root) -> bool {
    ["sh", "make", "gcc"].iter().any(|program| find(root, program).found().is_some())
}

/// The file that a program's name leads to.
pub fn find(root: &Root, program: &str) -> Probe<PathBuf> {
    let own_path = std::env::var_os("PATH").filter(|_| root.is_host()).unwrap_or_default();
    let own_dirs = std::env::split_paths(&own_path).filter(|dir| dir.is_absolute() && dir.is_dir());
    Probe::first(PATH.iter().map(PathBuf::from).chain(own_dirs).map(|dir| root.probe(dir.join(program))))
}

/// The major version of an installed gcc, from its file's name or else from its only directory of libraries.
pub fn gcc_major(root: &Root, file: &Path) -> Option<u32> {
    let major = |text: &str| text.split('.').next()?.parse().ok();
    let by_dir = || {
        let dirs = ["lib", "lib64"].into_iter().flat_map(|lib| root.glob(&format!("/usr/{lib}/gcc/*/*/include")));
        let majors: Vec<u32> = dirs.filter_map(|dir| major(dir.rsplit('/').nth(1)?)).collect();
        majors.first().copied().filter(|first| file.starts_with("/usr/bin") && majors.iter().all(|one| one == first))
    };
    let (_, suffix) = file.file_name()?.to_str()?.rsplit_once("gcc")?;
    suffix.strip_prefix('-').and_then(major).or_else(by_dir)
}

/// The major version in a line such as `gcc (GCC) 11.5.0 20240719 (Red Hat 11.5.0-5)`.
pub fn major_in(version_text: &str) -> Option<u32> {
    version_text.split_once(") ")?.1.split('.').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_compiler_is_the_one_that_make_would_call() {
        let debian = "CCACHE = ccache\nCC = $(if $(USE_CCACHE),$(CCACHE)) $(CROSS_COMPILE)gcc-12\n";
        for (makefile, program) in [
            (format!("{debian}override CROSS_COMPILE = $(DEB_HOST_GNU_TYPE)-\n"), Some("gcc-12")),
            (format!("{debian}override CROSS_COMPILE = x86_64-linux-gnu-\n"), Some("x86_64-linux-gnu-gcc-12")),
            ("HOSTCC\t= gcc-9\nCC\t\t= $(LLVM_PREFIX)clang\nCC\t\t= $(CROSS_COMPILE)gcc\n".to_owned(), Some("gcc")),
            ("CC := $(CROSS_COMPILE)gcc-$(MAJOR)\n".to_owned(), None),
        ] {
            assert_eq!(gcc_in(&makefile).as_deref(), program, "{makefile}");
        }
    }

    #[test]
    fn a_compiler_s_version_follows_its_vendor() {
        let texts = ["gcc (GCC) 11.5.0 20240719 (Red Hat 11.5.0-5)", "gcc-12 (Debian 12.2.0-14) 12.2.0", "gcc"];
        assert_eq!(texts.map(major_in), [Some(11), Some(12), None]);
    }
}
