//! Reads the errors of gcc and clang. Their curly quotes have been made plain by now.

use crate::model::Name;
use crate::model::compiler_error::{CompilerError, words};

/// `after` is what the compiler printed below the error: the source line and its notes.
pub fn parse(file: &str, error: &str, after: &str) -> Option<CompilerError> {
    let after = after.split(" error: ").next().unwrap_or_default();
    // What follows a semicolon is the compiler's guess.
    let error = error.split("; ").next().unwrap_or_default();
    let quoted: Vec<&str> = error.split(['\'', '"']).skip(1).step_by(2).collect();
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| error.contains(phrase));
    let name = |index: usize| identifier(quoted.get(index)?);
    let tag = |index: usize| words(quoted.get(index)?).last().map(Name::from);
    if let Some(header) = error.strip_suffix(": No such file or directory") {
        return (!header.contains(' ')).then(|| CompilerError::NoHeader(header.into()));
    }
    Some(match () {
        () if has(&["' file not found"]) => CompilerError::NoHeader((*quoted.first()?).into()),
        () if has(&["has no member named"]) => {
            let last = quoted.len().checked_sub(1)?;
            CompilerError::NoMember { owner: tag(last.checked_sub(1)?)?, member: name(last)? }
        }
        () if has(&["no member named", "does not refer to any field"]) => {
            CompilerError::NoMember { owner: tag(quoted.len().checked_sub(1)?)?, member: name(0)? }
        }
        () if has(&["implicit declaration of", "undeclared", "unknown type name"]) => {
            CompilerError::Undeclared(name(0)?)
        }
        () if has(&["use of undefined type", "incomplete definition of type"]) => CompilerError::Undeclared(tag(0)?),
        () if has(&["arguments to function call", "function-like macro invocation"]) => {
            let note = after.lines().find(|line| line.ends_with("' declared here") || line.ends_with("' defined here"));
            CompilerError::Arguments(identifier(note?.rsplit('\'').nth(1)?)?)
        }
        () if has(&["arguments to function", "passing argument", "type for argument"]) => {
            CompilerError::Arguments(name(0)?)
        }
        () if error.starts_with("macro ") && has(&["argument"]) => CompilerError::Arguments(name(0)?),
        () if has(&["read-only member"]) => {
            CompilerError::MemberType { member: name(0)?, expected: String::new(), given: String::new() }
        }
        () if has(&["initialization of", "initialization from", "assignment to", "assignment from"])
            || has(&["types initializing", "types assigning"]) =>
        {
            let text = |quote: Option<&&str>| quote.map(|text| (*text).to_owned()).unwrap_or_default();
            let member = assigned_member(after)?;
            CompilerError::MemberType { member, expected: text(quoted.first()), given: text(quoted.last()) }
        }
        () if has(&["redeclaration of", "redefinition of", "conflicting types for", "static declaration of"]) => {
            let earlier = after.lines().find_map(|line| Some(line.split_once(": note: previous ")?.0))?;
            let earlier = earlier.split_whitespace().last()?.split(':').next()?;
            // Two headers of the kernel that clash say nothing of the module's names.
            let header = kernel_header(earlier).xor(kernel_header(file))?;
            CompilerError::Redeclared { name: tag(0)?, header: header.to_owned() }
        }
        () => return None,
    })
}

fn identifier(text: &str) -> Option<Name> {
    (words(text).next() == Some(text)).then(|| text.into())
}

/// From gcc's note, or else from the source line.
fn assigned_member(after: &str) -> Option<Name> {
    let place = match after.split_once("(near initialization for '") {
        Some((_, note)) => note.split('\'').next()?,
        None => after.lines().nth(1)?.split_once('=')?.0.trim_end(),
    };
    identifier(place.rsplit_once(['.', '>'])?.1)
}

/// The name by which to include a file, if its path lies in a kernel's headers.
fn kernel_header(path: &str) -> Option<&str> {
    let (tree, name) = path.split_once("/include/")?;
    let is_kernel = tree == "."
        || tree.starts_with("./arch/")
        || ["/linux-headers-", "/src/kernels/", "/src/linux-", "/lib/modules/"].iter().any(|dir| tree.contains(dir));
    is_kernel.then(|| name.trim_start_matches("uapi/"))
}
