//! The little that can be told of a module's makefile without running it.

use crate::model::Map;

/// How many references one variable's value may lead to.
const MOST_REFERENCES: usize = 200;

/// Whether some line sets a variable in a way that make's command line overrides.
pub fn assigns(text: &str, variable: &str) -> bool {
    text.lines().any(|line| {
        let line = line.trim_start().trim_start_matches("export ").trim_start();
        line.strip_prefix(variable).is_some_and(|rest| rest.trim_start_matches([' ', '\t', ':', '+']).starts_with('='))
    })
}

/// A word of a variable's value.
#[derive(Debug, PartialEq, Eq)]
pub struct Word {
    pub text: String,
    /// It does not depend on a condition.
    pub is_certain: bool,
}

/// The words that a makefile gives a variable, and that make's command line would hide. `known` gives the values of
/// references such as `src` and `shell pwd`. Nothing if only make can tell, or if it discards the command line's value.
pub fn words_of(text: &str, variable: &str, known: &dyn Fn(&str) -> Option<String>) -> Option<Vec<Word>> {
    // A variable has no value here if a condition decides it.
    let mut values: Map<&str, Option<String>> = Map::default();
    let (mut own, mut conditions): (Vec<(&str, bool)>, Vec<bool>) = Default::default();
    let text = text.replace("\r\n", "\n").replace("\\\n", " ");
    let text = text.replace("-isystem $(shell $(CC) -print-file-name=include)", "-iwithprefixinclude");
    for line in text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()) {
        match line.split([' ', '\t', '(']).next() {
            // This one only tells Kbuild's reading of the file from the user's.
            Some("ifeq" | "ifneq" | "ifdef" | "ifndef") => conditions.push(is_about_kbuild(line)),
            Some("endif") => drop(conditions.pop()),
            _ => {}
        }
        let Some((left, value)) = line.split_once('=') else { continue };
        let is_certain = !conditions.contains(&false);
        let words: Vec<&str> = left.trim_end_matches([':', '+', '?', '!']).split_whitespace().collect();
        let (name, overrides) = match words[..] {
            [name] | ["export", name] => (name, false),
            ["override", name] | ["override", "export", name] | ["export", "override", name] => (name, true),
            // A rule may give it to the make that it runs.
            _ => {
                let given = line.split_once(&format!(" {variable}=")).map(|(_, rest)| first_argument(rest));
                own.extend(given.map(|value| (value, false)));
                continue;
            }
        };
        match (name == variable, left.chars().last()) {
            (true, Some('+')) if overrides => {}
            (true, _) if overrides && !value.contains(variable) => return None,
            (true, _) if overrides => {}
            (true, Some('!')) => return None,
            (true, _) => own.push((value, is_certain)),
            (false, Some('?')) if values.contains_key(name) => {}
            (false, Some('+')) => match values.entry(name).or_insert_with(|| Some(String::new())) {
                Some(earlier) if is_certain => earlier.extend([" ", value]),
                earlier => *earlier = None,
            },
            (false, last) => drop(values.insert(name, (is_certain && last != Some('!')).then(|| value.trim().into()))),
        }
    }
    values.insert(variable, Some(String::new()));
    let (mut words, mut budget) = (Vec::new(), MOST_REFERENCES);
    for (value, is_certain) in own {
        let is_certain = is_certain && !value.contains("wildcard ");
        let value = expand(value, &values, known, &mut budget)?;
        words.extend(value.split_whitespace().map(|text| Word { text: text.to_owned(), is_certain }));
    }
    Some(words)
}

fn is_about_kbuild(condition: &str) -> bool {
    let words = condition.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.skip(1).eq(["KERNELRELEASE"])
}

fn first_argument(text: &str) -> &str {
    match text.strip_prefix(['"', '\'']) {
        Some(quoted) => quoted.split(['"', '\'']).next().unwrap_or_default(),
        None => &text[..outside_references(text, char::is_whitespace).unwrap_or(text.len())],
    }
}

/// Where the first such character is that no bracket encloses.
fn outside_references(text: &str, is_wanted: impl Fn(char) -> bool) -> Option<usize> {
    let mut depth = 0;
    text.find(|c| {
        let is_found = depth == 0 && is_wanted(c);
        depth += i32::from(matches!(c, '(' | '{')) - i32::from(matches!(c, ')' | '}'));
        is_found
    })
}

fn expand(
    mut text: &str,
    values: &Map<&str, Option<String>>,
    known: &dyn Fn(&str) -> Option<String>,
    budget: &mut usize,
) -> Option<String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once('$') {
        *budget = budget.checked_sub(1)?;
        let rest = rest.strip_prefix(['(', '{'])?;
        let (inside, after) = rest.split_at(outside_references(rest, |c| matches!(c, ')' | '}'))?);
        let value = match inside.split_once(' ') {
            Some(("abspath" | "realpath" | "wildcard" | "strip", argument)) => expand(argument, values, known, budget),
            _ => known(inside).or_else(|| expand(values.get(inside)?.as_ref()?, values, known, budget)),
        };
        expanded.extend([before, &value?]);
        text = &after[1..];
    }
    Some(expanded + text)
}

/// The value of the last line `KEY=value`.
pub fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let value = text.lines().rev().find_map(|line| line.trim().strip_prefix(key)?.trim_start().strip_prefix('='))?;
    Some(value.split('#').next()?.trim().trim_matches(['"', '\'']))
}

/// The variable that holds the kernel's directory, in a makefile that must be run to switch its own modules on.
pub fn kernel_variable_of_wrapper(text: &str) -> Option<&str> {
    let lines = || text.lines().filter(|line| !line.trim_start().starts_with('#'));
    if lines().any(|line| line.contains("obj-m")) || !lines().any(|line| line.contains("obj-$")) {
        return None;
    }
    lines().filter(|line| line.contains("M=")).find_map(|line| {
        let dir = line.split_once("-C")?.1.split_whitespace().next()?.trim_matches('"');
        let name = dir.strip_prefix('$')?.strip_prefix(['(', '{'])?.strip_suffix([')', '}'])?;
        name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then_some(name).filter(|name| !name.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_assignment_that_loses_to_the_command_line_counts() {
        let lines = ["A += b", " export A:=b\r", "A=b", "override A += b", "# A = b", "AB = c", "A ?= b", "B = $(A)"];
        assert_eq!(lines.map(|line| assigns(line, "A")), [true, true, true, false, false, false, false, false]);
    }

    /// A word that is not certain is in brackets.
    fn words(text: &str) -> Option<String> {
        let words = words_of(text, "A", &|name| (name == "src").then(|| "/s".to_owned()))?;
        let show = |word: Word| if word.is_certain { word.text } else { format!("[{}]", word.text) };
        Some(words.into_iter().map(show).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn the_words_that_lose_to_the_command_line_are_read() {
        for (text, expected) in [
            ("A += b # c\n export A:=$(A) ${src}/d \\\r\n e\r\n", "b /s/d e"),
            ("override A += b\n# A = b\nAB = c\nB = $(A)", ""),
            ("A = $(B)/t\nB ?= $(abspath $(src)/..)\nB ?= other", "/s/../t"),
            ("ifneq ($(KERNELRELEASE),)\n\tA = b\nifdef C\nA += c\nendif\nendif\nA += $(wildcard d)", "b [c] [d]"),
            ("all:\n\t$(MAKE) M=x A=\"$(src)/b c\" modules\n\tmake A=$(strip d) modules", "[/s/b] [c] [d]"),
        ] {
            assert_eq!(words(text).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn what_only_make_can_tell_is_not_guessed() {
        let texts = ["A = $(shell ls)", "A = $(B)", "A != ls", "A = $(B", "B = $(B)$(B)\nA = $(B)", "override A = b"];
        for text in texts.into_iter().chain(["B = b\nifdef C\nB = c\nendif\nA = $(B)"]) {
            assert_eq!(words(text), None, "{text}");
        }
    }

    #[test]
    fn a_wrapper_is_needed_only_where_it_alone_switches_the_modules_on() {
        let with = |objects: &str, dir: &str| format!("{objects} += a.o\r\nall:\r\n\t$(MAKE) -C {dir} M=$(PWD)\r\n");
        assert_eq!(kernel_variable_of_wrapper(&with("obj-$(CONFIG_A)", "${KSRC}")), Some("KSRC"));
        assert_eq!(kernel_variable_of_wrapper(&with("obj-m", "$(KSRC)")), None);
        assert_eq!(kernel_variable_of_wrapper(&with("obj-$(CONFIG_A)", "$(shell;ls)")), None);
    }
}
