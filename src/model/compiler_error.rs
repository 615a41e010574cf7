//! What a compiler's error is about, whichever compiler worded it.

use super::Name;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CompilerError {
    /// A function, a macro, a variable or a type.
    Undeclared(Name),
    /// A call of this function or macro does not fit its declaration.
    Arguments(Name),
    NoMember {
        owner: Name,
        member: Name,
    },
    /// A value does not fit a member. Compilers do not name the member's struct, but they give the two types.
    MemberType {
        member: Name,
        expected: String,
        given: String,
    },
    NoHeader(Name),
    /// The module declares a name that this header of the kernel declares too.
    Redeclared {
        name: Name,
        header: String,
    },
}

/// The words of a piece of C.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The tags of the structs that a type names, in order.
pub fn struct_tags(type_name: &str) -> Vec<&str> {
    words(type_name).zip(words(type_name).skip(1)).filter(|(word, _)| *word == "struct").map(|(_, tag)| tag).collect()
}
