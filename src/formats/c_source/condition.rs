//! The value of an `#if`, where it does not depend on a macro that is not known.

use crate::formats::c_header::tokens::{Token, group_length, nesting};

/// Past these, a condition is not known: macros can expand without end.
const DEEPEST: usize = 64;
const MOST_TOKENS: usize = 4096;
const UNKNOWN: &str = "?unknown";
/// The binary operators, loosest first.
const OPERATORS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

pub enum Macro<'t, 'a> {
    Undefined,
    Unknown,
    /// Its parameters, if it takes any, and its body.
    Defined(Option<Vec<&'a str>>, &'t [Token<'a>]),
}

pub fn holds<'t, 'a: 't>(tokens: &[Token<'a>], look_up: &dyn Fn(&str) -> Macro<'t, 'a>) -> Option<bool> {
    let mut words = Vec::new();
    expand(tokens, look_up, 0, &mut words)?;
    let mut parser = Parser { rest: &words, depth: 0 };
    let value = parser.ternary();
    value.filter(|_| parser.rest.is_empty()).map(|value| value != 0)
}

/// What stands between the outer commas of a bracketed list.
pub fn arguments<'t, 'a>(group: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
    let (inside, mut depth) = (group.get(1..group.len().saturating_sub(1)).unwrap_or_default(), 0);
    let is_separator = |token: &Token<'_>| {
        depth += nesting(token);
        depth == 0 && token.text == ","
    };
    if inside.is_empty() { Vec::new() } else { inside.split(is_separator).collect() }
}

fn expand<'t, 'a: 't>(
    mut tokens: &[Token<'a>],
    look_up: &dyn Fn(&str) -> Macro<'t, 'a>,
    depth: usize,
    words: &mut Vec<&'a str>,
) -> Option<()> {
    let is_defined = |name: &str| match look_up(name) {
        Macro::Undefined => "0",
        Macro::Unknown => UNKNOWN,
        Macro::Defined(..) => "1",
    };
    while let [token, rest @ ..] = tokens {
        (depth < DEEPEST && words.len() < MOST_TOKENS).then_some(())?;
        let call = rest.first().filter(|next| next.text == "(").map(|_| &rest[..group_length(rest)]);
        let operand = call.map_or(rest.first(), |call| call.get(1)).map(|it| it.text);
        let mut used = call.map_or(0, <[_]>::len);
        match (token.text, token.is_word().then(|| look_up(token.text))) {
            ("defined" | "IS_BUILTIN", _) => {
                words.push(is_defined(operand?));
                used = used.max(1);
            }
            ("IS_MODULE", _) => words.push(is_defined(&format!("{}_MODULE", operand?))),
            ("IS_ENABLED" | "IS_REACHABLE", _) => {
                words.extend(["(", is_defined(operand?), "||", is_defined(&format!("{}_MODULE", operand?)), ")"]);
            }
            (_, Some(Macro::Undefined)) if call.is_none() => words.push("0"),
            (_, Some(Macro::Undefined | Macro::Unknown)) => words.push(UNKNOWN),
            (_, Some(Macro::Defined(Some(parameters), body))) => {
                let given = arguments(call?);
                let substitute = |token: &Token<'a>| match parameters.iter().position(|name| *name == token.text) {
                    Some(position) => given.get(position).map_or(Vec::new(), |argument| argument.to_vec()),
                    None => vec![*token],
                };
                let replaced: Vec<Token<'a>> = body.iter().flat_map(substitute).take(MOST_TOKENS).collect();
                // Macros that come to nothing would never reach the limit.
                words.extend(replaced.is_empty().then_some(UNKNOWN));
                expand(&replaced, look_up, depth + 1, words)?;
            }
            (text, defined) => {
                match defined {
                    Some(Macro::Defined(_, body @ [_, ..])) => expand(body, look_up, depth + 1, words)?,
                    _ => words.push(if token.is_word() { UNKNOWN } else { text }),
                }
                used = 0;
            }
        }
        tokens = rest.get(used..)?;
    }
    Some(())
}

struct Parser<'w, 'a> {
    rest: &'w [&'a str],
    depth: usize,
}

impl<'a> Parser<'_, 'a> {
    fn take(&mut self, wanted: &[&str]) -> Option<&'a str> {
        let (word, rest) = self.rest.split_first().filter(|(word, _)| wanted.is_empty() || wanted.contains(word))?;
        self.rest = rest;
        Some(word)
    }

    fn ternary(&mut self) -> Option<i64> {
        let condition = self.binary(0);
        if self.depth > DEEPEST || self.take(&["?"]).is_none() {
            return condition;
        }
        self.depth += 1;
        let (first, _, second) = (self.ternary(), self.take(&[":"]), self.ternary());
        self.depth -= 1;
        if condition? != 0 { first } else { second }
    }

    fn binary(&mut self, level: usize) -> Option<i64> {
        let Some(operators) = OPERATORS.get(level) else { return self.operand() };
        let mut left = self.binary(level + 1);
        while let Some(operator) = self.take(operators) {
            left = apply(operator, left, self.binary(level + 1));
        }
        left
    }

    fn operand(&mut self) -> Option<i64> {
        let word = self.take(&[]).filter(|_| self.depth < DEEPEST)?;
        self.depth += 1;
        let value = match word {
            "(" => (self.ternary(), self.take(&[")"])).0,
            "!" => self.operand().map(|value| (value == 0).into()),
            "-" => self.operand().and_then(i64::checked_neg),
            _ => match word.trim_end_matches(['u', 'U', 'l', 'L']) {
                digits if digits.starts_with("0x") => i64::from_str_radix(&digits[2..], 16).ok(),
                digits => i64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok(),
            },
        };
        self.depth -= 1;
        value
    }
}

fn apply(operator: &str, left: Option<i64>, right: Option<i64>) -> Option<i64> {
    let sides = [left, right].map(|side| side.map(|value| value != 0));
    match operator {
        "&&" if sides.contains(&Some(false)) => return Some(0),
        "||" if sides.contains(&Some(true)) => return Some(1),
        _ => {}
    }
    let (a, b) = (left?, right?);
    Some(match operator {
        "&&" => 1,
        "||" => 0,
        "|" => a | b,
        "^" => a ^ b,
        "&" => a & b,
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        "<" => (a < b).into(),
        ">" => (a > b).into(),
        "<=" => (a <= b).into(),
        ">=" => (a >= b).into(),
        "<<" => a.checked_shl(b.try_into().ok()?)?,
        ">>" => a.checked_shr(b.try_into().ok()?)?,
        "+" => a.checked_add(b)?,
        "-" => a.checked_sub(b)?,
        "*" => a.checked_mul(b)?,
        "/" => a.checked_div(b)?,
        _ => a.checked_rem(b)?,
    })
}
