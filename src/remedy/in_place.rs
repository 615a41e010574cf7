//! Remedies that change one file where it is.

use super::edits;
use super::kinds::{Action, Remedy};
use crate::model::command::Command;
use crate::system::io::root::Root;
use crate::system::kernel::module_file::{Location, ModuleFile};

pub fn strip_btf(root: &Root, file: &ModuleFile) -> Option<Remedy> {
    let path = file.command_path(root).filter(|path| path.extension().is_some_and(|end| end == "ko"))?;
    let strip = Command::new(["objcopy", "--remove-section=.BTF"]).arg(&path);
    Some(Remedy::new(Action::StripBtf).run_all([edits::keep_copy(&path), strip]).fallback())
}

/// Puts a plain copy beside a compressed module.
pub fn decompress(path: &str) -> Option<Command> {
    let (plain, suffix) = path.rsplit_once('.')?;
    let program = [("gz", "gzip"), ("xz", "xz"), ("zst", "zstd")].into_iter().find(|(known, _)| *known == suffix)?.1;
    Some(Command::new([program, "-dc", path]).syntax(">").arg(plain).only_if(Command::is_absent(plain)))
}

pub fn recompress(root: &Root, file: &ModuleFile) -> Option<Command> {
    // xz refuses a link, such as one in weak-updates.
    let path = if let Location::Installed { resolved, .. } = &file.location {
        resolved.clone()
    } else {
        file.command_path(root)?
    };
    let pack = Command::new(["xz", "--check=crc32", "--lzma2=dict=1MiB"]).arg(path.with_extension(""));
    (path.extension()? == "xz").then(|| Command::new(["xz", "-d"]).arg(&path).join("&&", pack))
}

/// `forbidden_in` is the file that has the last word on it, if that is known.
pub fn allow_unsupported(module: &str, forbidden_in: Option<&str>) -> Vec<Remedy> {
    const USUAL: &str = "/etc/modprobe.d/10-unsupported-modules.conf";
    const LINE: &str = "allow_unsupported_modules 1";
    let file = match forbidden_in {
        Some(file) if file.starts_with("/etc/") => file,
        Some(file) if file.rsplit('/').next() != USUAL.rsplit('/').next() => {
            "/etc/modprobe.d/zz-allow-unsupported.conf"
        }
        _ => USUAL,
    };
    // The last such line counts, and the file's last line may have no end.
    let last =
        Command::new(["grep", "-s", "^allow_unsupported_modules", file]).join("|", Command::new(["tail", "-n", "1"]));
    let append = Command::new(["printf", r"\n%s\n", LINE]).syntax(">>").arg(file);
    let allow = |is_lasting: bool| Remedy::new(Action::AllowUnsupported { is_lasting });
    let lasting = allow(true).run(append.unless(last.join("|", Command::new(["grep", "-qx", LINE]))));
    let once = allow(false).run(Command::new(["modprobe", "--allow-unsupported", module]));
    // A log shows someone who is trying to load it now.
    if forbidden_in.is_some() {
        vec![lasting, once]
    } else {
        vec![once, lasting.run(Command::new(["modprobe", module]))]
    }
}
