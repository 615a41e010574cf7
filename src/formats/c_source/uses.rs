//! The uses in a piece of code that do not fit the kernel's index.

use super::ApiUse;
use super::condition::arguments;
use super::index::{Index, Signature, is_declared_at, list_in, tag_in, type_in, word};
use super::preprocess::GAP;
use crate::formats::c_header::tokens::Token;
use crate::model::Map;

/// Of more functions than this with one name, it is not known which is meant.
const MOST_NAMESAKES: usize = 64;

struct Walk<'w, 'a> {
    code: &'w [Token<'a>],
    own: &'w Index,
    kernel: &'w Index,
    /// The struct of each variable, by its latest declaration.
    tags: Map<&'a str, &'w str>,
    /// For each open brace, the struct that it initializes.
    open: Vec<Option<&'w str>>,
    /// The struct of the expression that ends at a position.
    last: Option<(usize, &'w str)>,
    found: Vec<(ApiUse, usize)>,
}

/// Each with its line.
pub fn api_uses(code: &[Token<'_>], own: &Index, kernel: &Index) -> Vec<(ApiUse, usize)> {
    let mut walk = Walk { code, own, kernel, tags: Map::default(), open: Vec::new(), last: None, found: Vec::new() };
    (0..code.len()).for_each(|at| walk.step(at));
    walk.found
}

impl<'w, 'a: 'w> Walk<'w, 'a> {
    fn text(&self, at: usize, offset: isize) -> &'a str {
        at.checked_add_signed(offset).and_then(|at| self.code.get(at)).map_or("", |token| token.text)
    }

    fn api_use(&mut self, at: usize, api_use: ApiUse) {
        self.found.push((api_use, self.code[at].line));
    }

    fn tag_in(&self, tokens: &[Token<'a>]) -> Option<&'a str> {
        tag_in(tokens).filter(|tag| self.own.is_tag(word(tag), self.kernel))
    }

    fn step(&mut self, at: usize) {
        let (name, before) = (self.text(at, 0), self.text(at, -1));
        match name {
            "{" => {
                let assigned =
                    self.last.filter(|_| before == "=").filter(|(end, _)| end + 2 == at || self.text(*end, 1) == "[");
                let element = self.open.last().copied().flatten().filter(|_| ["{", ","].contains(&before));
                self.open.push(assigned.map(|(_, tag)| tag).or(element));
            }
            "}" => {
                self.open.pop();
                if self.open.is_empty() && self.text(at, 1) != ";" {
                    self.tags = Map::default();
                }
            }
            _ if !self.code[at].is_word() || ["struct", "union", "enum", "goto"].contains(&before) => {}
            _ if before == "->" || before == "." => self.member(at),
            _ => self.name(at),
        }
    }

    fn name(&mut self, at: usize) {
        let (name, is_call) = (self.text(at, 0), self.text(at, 1) == "(");
        if is_declared_at(self.code, at) && !is_call {
            let before = type_in(&self.code[..at]);
            let start = before.iter().rposition(|it| !it.is_word() && it.text != "*").map_or(0, |end| end + 1);
            match self.tag_in(&before[start..]) {
                Some(tag) => self.tags.insert(name, tag),
                None => self.tags.remove(name),
            };
        }
        self.last = self.tags.get(name).map(|tag| (at, *tag));
        // `static DEFINE_X(name)` reads as a declaration of DEFINE_X.
        let is_own =
            if self.text(at, -1) == "static" && is_call { self.own.is_macro(name) } else { self.own.declares(name) };
        if is_own || self.text(at, 1) == ":" {
            return;
        }
        if !self.kernel.has_word(name) {
            return self.api_use(at, ApiUse::Undeclared(name.into()));
        }
        let signatures = self.kernel.signatures(name);
        if is_call && !signatures.is_empty() {
            let list = list_in(&self.code[at + 1..]).filter(|list| list.iter().all(|token| token.text != GAP));
            let fits = list.is_none_or(|list| signatures.iter().any(|signature| self.fits(signature, list)));
            self.api_use(at, if fits { ApiUse::Calls(name.into()) } else { ApiUse::Arguments(name.into()) });
        }
    }

    fn fits(&self, signature: &Signature, list: &[Token<'a>]) -> bool {
        let given = arguments(list);
        let tag_of = |argument: &[Token<'a>]| match argument {
            [variable] => self.tags.get(variable.text).copied(),
            [open, _, _, star, close, ..] if [open.text, star.text, close.text] == ["(", "*", ")"] => {
                self.tag_in(argument)
            }
            _ => None,
        };
        let agrees = |(argument, wanted): (&&[Token<'a>], &Option<u64>)| {
            tag_of(argument).zip(*wanted).is_none_or(|(tag, wanted)| word(tag) == wanted)
        };
        let has_list = given
            .iter()
            .any(|it| it.first().is_some_and(|first| self.own.is_list(first.text) || self.kernel.is_list(first.text)));
        let counts =
            given.len() == signature.tags.len() || (signature.is_variadic && given.len() > signature.tags.len());
        (has_list && given.len() < signature.tags.len()) || (counts && given.iter().zip(&signature.tags).all(agrees))
    }

    fn member(&mut self, at: usize) {
        let name = self.text(at, 0);
        let owner = match self.text(at, -2) {
            "{" | "," => self.open.last().copied().flatten(),
            _ => self.last.filter(|(end, _)| end + 2 == at).map(|(_, tag)| tag),
        };
        self.last = None;
        let Some(owner) = owner else { return };
        let is_own = self.own.has_struct(owner);
        let member = (if is_own { self.own } else { self.kernel }).member(owner, name);
        self.last = member.and_then(|member| Some((at, member.tag.as_deref()?)));
        // The package may define the member's old name as a macro.
        if is_own || !self.kernel.has_struct(owner) || self.own.is_macro(name) || self.own.is_macro(owner) {
            return;
        }
        let Some(member) = member else {
            return self.api_use(at, ApiUse::NoMember { owner: owner.into(), member: name.into() });
        };
        let value = 2 + isize::from(self.text(at, 2) == "&");
        let is_assigned = self.text(at, 1) == "=" && [",", "}", ";"].contains(&self.text(at, value + 1));
        let function = self.text(at, value);
        let given = self.own.signatures(function);
        let is_known = is_assigned && (1..=MOST_NAMESAKES).contains(&given.len()) && !self.own.is_macro(function);
        let fits = |wanted| given.iter().any(|it| it.may_equal(wanted, |tag| self.own.is_tag(tag, self.kernel)));
        if is_known && !member.callback.as_ref().is_none_or(fits) {
            self.api_use(at, ApiUse::Callback { owner: owner.into(), member: name.into() });
        }
    }
}
