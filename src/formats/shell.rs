//! The variables that a bash script sets, read without running it.
//!
//! Assignments, `unset` and `$NAME` are evaluated. Whatever else could bear on a variable makes it unknown.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use crate::model::{Map, Set};

/// A value is unknown from this length, since each line of `A=$A$A` doubles it.
const LONGEST_VALUE: usize = 16 << 10;
/// The name in the assignment that stands for a command which may set any variable.
pub const ANY: &str = "*";
const SET_ANY: [&str; 8] = [".", "source", "eval", "read", "mapfile", "readarray", "let", "getopts"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Value<T> {
    Known(T),
    /// Or empty.
    Unset,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub name: String,
    pub index: Index,
    /// As it would stand between double quotes, with what is known filled in.
    pub text: String,
    /// If all of it is known.
    pub value: Option<String>,
    /// Whether a run may skip it: it is in an `if` or a loop, or follows `&&`.
    pub is_conditional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    At(usize),
    Computed,
    /// The variable is unset, as it is before a whole array is assigned.
    All,
}

#[derive(Clone, Default)]
pub struct Script {
    pub assignments: Vec<Assignment>,
    variables: Map<String, Variable>,
}

/// Each number is the position of an assignment.
#[derive(Clone, Default)]
struct Variable {
    elements: BTreeMap<usize, usize>,
    unset: Option<usize>,
    /// The last that may have changed any element.
    in_doubt: Option<usize>,
}

impl<T> Value<T> {
    pub fn known(&self) -> Option<&T> {
        if let Value::Known(value) = self { Some(value) } else { None }
    }
}

impl Script {
    pub fn read(text: &str) -> Script {
        Script::default().followed_by(text)
    }

    /// Reads a further file, which sees the variables of this one. As under dkms, it cannot unset them.
    pub fn followed_by(mut self, text: &str) -> Script {
        let (mut text, start) = (text.replace("\r\n", "\n").replace('\r', "\n"), self.assignments.len());
        let Some(tree) = parse_by_lines(&mut text) else {
            self.add(Assignment::unknown(ANY));
            return self;
        };
        let mut reader = Reader { text: &text, script: self, start, functions: Set::default(), may_have_ended: false };
        children(tree.root_node()).into_iter().for_each(|statement| reader.statement(statement));
        if tree.root_node().is_error() {
            reader.script.add(Assignment::unknown(ANY));
        }
        reader.script
    }

    /// Every assignment to a variable, in order.
    pub fn of<'a>(&'a self, name: &'a str) -> impl DoubleEndedIterator<Item = &'a Assignment> {
        self.assignments.iter().filter(move |it| it.name == name && it.index != Index::All)
    }

    pub fn value(&self, name: &str) -> Value<String> {
        match self.element(name, 0) {
            Some("") => Value::Unset,
            value => value.map_or(Value::Unknown, |value| Value::Known(value.to_owned())),
        }
    }

    /// The elements of an array, if all are known.
    pub fn values(&self, name: &str) -> Option<Vec<&str>> {
        let indexes = self.variables.get(name).into_iter().flat_map(|variable| variable.elements.keys());
        self.element(name, usize::MAX)?;
        indexes.map(|index| self.element(name, *index)).collect()
    }

    fn element(&self, name: &str, index: usize) -> Option<&str> {
        let variable = self.variables.get(name);
        let doubt = [variable, self.variables.get(ANY)].into_iter().filter_map(|it| it?.in_doubt).max();
        match variable.and_then(|variable| variable.elements.get(&index)) {
            Some(&at) => self.assignments[at]
                .value
                .as_deref()
                .filter(|_| Some(at) > doubt && !self.assignments[at].is_conditional),
            None => (variable.and_then(|variable| variable.unset) >= doubt).then_some(""),
        }
    }

    fn add(&mut self, assignment: Assignment) {
        let (variable, at) = (self.variables.entry(assignment.name.clone()).or_default(), self.assignments.len());
        match assignment.index {
            Index::At(index) => _ = variable.elements.insert(index, at),
            Index::All if !assignment.is_conditional => *variable = Variable { unset: Some(at), ..Variable::default() },
            Index::All | Index::Computed => variable.in_doubt = Some(at),
        }
        self.assignments.push(assignment);
    }
}

impl Assignment {
    fn new(name: &str, index: Index, word: Word, is_conditional: bool) -> Assignment {
        Assignment { name: name.to_owned(), index, text: word.text, value: word.value, is_conditional }
    }

    /// Of a value that cannot be told to any element.
    fn unknown(name: &str) -> Assignment {
        Assignment::new(name, Index::All, Word::literal(""), true)
    }
}

impl fmt::Display for Assignment {
    /// A line that reads back as the same assignment.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Assignment { name, text, .. }, condition) = (self, if self.is_conditional { ": && " } else { "" });
        match self.index {
            _ if name == ANY => write!(out, ". another"),
            Index::At(index) => write!(out, "{condition}{name}[{index}]=\"{text}\""),
            Index::Computed => write!(out, "{condition}{name}[$?]=\"{text}\""),
            Index::All => write!(out, "{condition}unset {name}"),
        }
    }
}

/// The grammar takes a line of several assignments for the environment of the next line's command. A `;` is put there.
fn parse_by_lines(text: &mut String) -> Option<Tree> {
    const MOST_ROUNDS: usize = 8;
    for _ in 0..MOST_ROUNDS {
        let tree = parse(text)?;
        let (mut pending, mut ends): (Vec<Node<'_>>, Vec<usize>) = (vec![tree.root_node()], Vec::new());
        while let Some(node) = pending.pop() {
            let inner = children(node);
            let assignments = inner.iter().filter(|it| node.kind() == "command" && it.kind() == "variable_assignment");
            let ends_line = |end: &usize| text[*end..].trim_start_matches([' ', '\t']).starts_with(['\n', '#']);
            ends.extend(assignments.map(Node::end_byte).filter(ends_line));
            pending.extend(inner);
        }
        if ends.is_empty() {
            return Some(tree);
        }
        ends.sort_unstable();
        let starts = [0].into_iter().chain(ends.iter().copied());
        let parts: Vec<&str> = starts.zip(ends.iter().copied().chain([text.len()])).map(|(a, b)| &text[a..b]).collect();
        *text = parts.join(";");
    }
    None
}

/// Nothing if the parser, in recovering from errors, does far more work than the text is long.
fn parse(text: &str) -> Option<Tree> {
    let (mut parser, mut steps) = (Parser::new(), 0..100 + text.len() / 20);
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the tests load the same grammar");
    let mut goes_on = |_: &ParseState| steps.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()));
    let options = ParseOptions::new().progress_callback(&mut goes_on);
    parser.parse_with_options(&mut |at, _| text.as_bytes().get(at..).unwrap_or_default(), None, Some(options))
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

/// The two forms of [`Assignment`]'s value.
struct Word {
    text: String,
    value: Option<String>,
}

impl Word {
    fn literal(value: &str) -> Word {
        let text = ['\\', '"', '$', '`'].iter().fold(value.to_owned(), |text, c| text.replace(*c, &format!("\\{c}")));
        Word { text, value: Some(value.to_owned()) }
    }

    fn unknown(text: &str) -> Word {
        Word { text: text.to_owned(), value: None }
    }

    fn then(mut self, next: Word) -> Word {
        if self.text.len() + next.text.len() > LONGEST_VALUE {
            return Word::unknown("$?");
        }
        self.text += &next.text;
        self.value = self.value.zip(next.value).map(|(start, end)| start + &end);
        self
    }

    /// Between double quotes, a backslash takes the meaning from only a few characters.
    fn unescaped(text: &str, is_quoted: bool) -> Word {
        let (mut value, mut rest) = (String::new(), text.chars());
        while let Some(c) = rest.next() {
            match (c, (c == '\\').then(|| rest.next()).flatten()) {
                (_, Some('\n')) => {}
                (_, Some(next)) if is_quoted && !"\"\\$`".contains(next) => value.extend([c, next]),
                (c, next) => value.push(next.unwrap_or(c)),
            }
        }
        Word::literal(&value)
    }
}

struct Reader<'t> {
    text: &'t str,
    script: Script,
    /// How many assignments the earlier files made.
    start: usize,
    functions: Set<&'t str>,
    /// After a `return`, or a line that cannot be parsed.
    may_have_ended: bool,
}

impl<'t> Reader<'t> {
    fn text_of(&self, node: Node<'_>) -> &'t str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    fn statement(&mut self, statement: Node<'_>) {
        let is_in_background = self.text[statement.end_byte()..].trim_start_matches(' ').starts_with('&');
        self.may_have_ended |= statement.has_error();
        let mut pending = vec![(statement, self.may_have_ended || is_in_background)];
        while let Some((node, is_conditional)) = pending.pop() {
            let (inner, are_conditional) = self.visit(node, is_conditional);
            pending.extend(inner.into_iter().rev().map(|node| (node, are_conditional)));
        }
        if statement.has_error() {
            self.script.add(Assignment::unknown(ANY));
        }
    }

    /// Gives the nodes below that can set a variable too, and whether a run may skip those.
    fn visit<'n>(&mut self, node: Node<'n>, is_conditional: bool) -> (Vec<Node<'n>>, bool) {
        let (mut inner, text) = (children(node), self.text_of(node));
        let field = |name: &str| node.child_by_field_name(name).map(|child| self.text_of(child)).unwrap_or_default();
        let is_arithmetic = text.starts_with("((")
            || ["arithmetic_expansion", "c_style_for_statement", "subscript"].contains(&node.kind());
        match node.kind() {
            "variable_assignment" => self.assign(node, is_conditional),
            "variable_assignments" => return (inner, is_conditional),
            "declaration_command" | "unset_command" => {
                let (options, names): (Vec<_>, Vec<_>) =
                    inner.into_iter().partition(|it| self.text_of(*it).starts_with('-'));
                // Other options change what an assignment means.
                let is_plain = options.iter().all(|it| self.text_of(*it).chars().all(|c| "-agrvx".contains(c)));
                let is_conditional = is_conditional || !is_plain || text.starts_with("local");
                for name in &names {
                    match (node.kind(), name.kind()) {
                        ("unset_command", "variable_name") => self.unset(self.text_of(*name), is_conditional),
                        (_, "variable_name" | "variable_assignment") => {}
                        _ => self.script.add(Assignment::unknown(ANY)),
                    }
                }
                return (names, is_conditional);
            }
            "command" => {
                let name = field("name");
                let has_option = |option: &str| inner.iter().any(|word| self.text_of(*word) == option);
                let is_opaque = name.contains(['$', '`', '"', '\'', '\\']) || self.functions.contains(name);
                if is_opaque || SET_ANY.contains(&name) || (name == "printf" && has_option("-v")) {
                    self.script.add(Assignment::unknown(ANY));
                }
                self.may_have_ended |= name == "return" || name == "exit";
                // Those before a command are for it alone.
                inner.retain(|word| word.kind() != "variable_assignment");
            }
            "function_definition" => {
                self.functions.insert(field("name"));
                inner.clear();
            }
            "for_statement" => self.script.add(Assignment::unknown(field("variable"))),
            "expansion" if node.children(&mut node.walk()).any(|part| matches!(part.kind(), ":=" | "=")) => {
                self.doubt_names(text)
            }
            _ if is_arithmetic && ["=", "++", "--"].iter().any(|operator| text.contains(operator)) => {
                self.doubt_names(text)
            }
            "command_substitution" | "process_substitution" | "subshell" => inner.clear(),
            _ => {}
        }
        (inner, true)
    }

    fn doubt_names(&mut self, text: &str) {
        let names = crate::model::compiler_error::words(text);
        // Each of many nested expansions would repeat the names of all those in it.
        let names = if text.len() < 200 { names.collect() } else { vec![ANY] };
        names.into_iter().for_each(|name| self.script.add(Assignment::unknown(name)));
    }

    fn unset(&mut self, name: &str, is_conditional: bool) {
        let first = self.script.variables.get(name).and_then(|variable| variable.elements.values().min());
        let is_inherited = first.is_some_and(|at| *at < self.start);
        self.script.add(Assignment { is_conditional: is_conditional || is_inherited, ..Assignment::unknown(name) });
    }

    fn assign(&mut self, node: Node<'_>, is_conditional: bool) {
        let Some(target) = node.child_by_field_name("name") else { return };
        let name = self.text_of(target.child_by_field_name("name").unwrap_or(target));
        let (index, value) = (self.index(target), node.child_by_field_name("value"));
        let appends = self.text[target.end_byte()..].starts_with('+');
        if let Some(array) = value.filter(|value| value.kind() == "array") {
            let last = self.script.variables.get(name).and_then(|it| it.elements.keys().next_back());
            let mut next = self.script.element(name, usize::MAX).map(|_| last.map_or(0, |last| last.saturating_add(1)));
            let words: Vec<_> = children(array).into_iter().map(|it| (self.word(it), self.text_of(it))).collect();
            if !appends {
                self.unset(name, is_conditional);
                next = Some(0);
            }
            for (word, written) in words {
                // Unless it is quoted, it may turn into any number of words.
                let is_one = written.starts_with(['"', '\'']) || !written.contains(['$', '`', '*', '?', '[', '{']);
                next = next.filter(|_| is_one && !written.contains('@'));
                self.script.add(Assignment::new(name, next.map_or(Index::Computed, Index::At), word, is_conditional));
                next = next.map(|index| index.saturating_add(1));
            }
            return;
        }
        let start = match (appends, index) {
            (false, _) => Word::literal(""),
            (true, Index::At(at)) => {
                self.script.element(name, at).map_or(Word::unknown(&format!("${{{name}[{at}]}}")), Word::literal)
            }
            (true, _) => Word::unknown("$?"),
        };
        let word = value.into_iter().fold(start, |start, value| start.then(self.word(value)));
        self.script.add(Assignment::new(name, index, word, is_conditional));
    }

    /// Of a variable's name, with or without a subscript.
    fn index(&self, variable: Node<'_>) -> Index {
        let Some(index) = variable.child_by_field_name("index").map(|index| self.text_of(index)) else {
            return Index::At(0);
        };
        let number =
            index.parse().ok().or_else(|| self.script.element(index.trim_matches(['$', '{', '}']), 0)?.parse().ok());
        number.map_or(Index::Computed, Index::At)
    }

    fn word(&self, node: Node<'_>) -> Word {
        let text = self.text_of(node);
        let unquoted = text.get(1..text.len().saturating_sub(1)).unwrap_or_default();
        match node.kind() {
            "word" | "number" if !text.starts_with('~') => Word::unescaped(text, false),
            "raw_string" => Word::literal(unquoted),
            "string" | "concatenation" => {
                let is_quoted = node.kind() == "string";
                let (mut at, end) =
                    (node.start_byte() + usize::from(is_quoted), node.end_byte() - usize::from(is_quoted));
                let between =
                    |from: usize, to: usize| Word::unescaped(self.text.get(from..to).unwrap_or_default(), is_quoted);
                let mut word = Word::literal("");
                for part in children(node).into_iter().filter(|part| part.kind() != "string_content") {
                    // The parser takes the spaces before an expansion to be a part of it.
                    let start = part.end_byte() - self.text_of(part).trim_start().len();
                    word = word.then(between(at, start)).then(self.word(part));
                    at = part.end_byte();
                }
                word.then(between(at, end))
            }
            "simple_expansion" | "expansion" => {
                self.expand(node).map_or(Word::unknown(text.trim_start()), Word::literal)
            }
            "command_substitution" | "arithmetic_expansion" => Word::unknown(text.trim_start()),
            _ => Word::unknown("$?"),
        }
    }

    /// A variable that the script has not set may be one of dkms's, or of the environment.
    fn expand(&self, node: Node<'_>) -> Option<&str> {
        let [variable] = children(node)[..] else { return None };
        let bare = self.text_of(node).trim_start().strip_prefix('$')?;
        let bare = bare.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(bare);
        let name = self.text_of(variable.child_by_field_name("name").unwrap_or(variable));
        let Index::At(index) = self.index(variable) else { return None };
        let is_set = self.script.variables.get(name)?.elements.contains_key(&index);
        self.script.element(name, index).filter(|_| is_set && bare == self.text_of(variable))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_bash(script: &str) -> Value<String> {
        let bash = std::process::Command::new("bash").args(["-c", &format!("{script}\nprintf '|%s' \"$A\"")]).output();
        let printed = String::from_utf8(bash.unwrap().stdout).unwrap();
        let value = printed.split_once('|').unwrap().1;
        if value.is_empty() { Value::Unset } else { Value::Known(value.to_owned()) }
    }

    #[test]
    fn a_known_value_is_the_one_that_bash_gives() {
        for script in [
            "A=plain",
            "A=\"/srv/dkms\" # the large disk",
            "A='it'\\''s'",
            "B=acme\nexport A=\"${B}_$B $B\"; C=later",
            "A=first\n# A=no\n  A[0]=\"two \\\nlines\\n\\\"\n  more\"",
            "A=(one 'two')",
            "i=0; B[1]=x; A[$i]=${B[1]}; A+=' y'",
            "echo A=no; A=\"^5\\.[0-9]$\"",
            "A=^6\\\\.1[0-9]",
            "B=$(echo \"(A=no)\") A=yes",
            "B=\"$(cut -d'(' -f1 /dev/null)\"\nA=yes",
            "if false; then\ncat <<END\nIt isn't so.\nEND\nfi\nA=yes",
            ": <<END\nA=no\nEND",
            "A=no\nunset A",
            "declare -x A=yes",
            "A=yes\nA=no true\n(A=no)\nf() { A=no; }",
            ". /dev/null\nA=yes",
        ] {
            for text in [script.to_owned(), script.replace('\n', "\r\n") + "\r\n"] {
                let read = Script::read(&text);
                assert_eq!(read.value("A"), in_bash(script), "{text}");
                let written: String = read.assignments.iter().map(|assignment| format!("{assignment}\n")).collect();
                assert_eq!(Script::read(&written).value("A"), read.value("A"), "{written}");
            }
        }
    }

    #[test]
    fn what_needs_a_run_is_unknown() {
        for script in [
            "A=$B",
            "A=$(uname -r)",
            "A=`date`",
            "A=${B:-c}",
            "B=b; A=${B%b}",
            "B=b; A=${#B}",
            "A=$'a'",
            "A=~",
            "if x; then B=1; fi; A=$B",
            ": ${A:=yes}",
            "A=1\n[ -e y ] &&\n A=4",
            "A=1; case $z in a) unset A;; esac",
            "A=1; . ./more",
            "A=1; eval $B",
            "f() { A=2; }; A=1; f",
            "x && return\nA=1",
            "A=1; read A",
            "A=1; for A in 2; do :; done",
            "A=1; ((A++))",
            "A=1; A[$i]=2",
            "declare -u A=a",
            "export \"A=1\"",
            "A=1 &",
            "if then\nA=1",
            "A=\"1\nB=2",
        ] {
            let read = Script::read(script);
            let written: String = read.assignments.iter().map(|assignment| format!("{assignment}\n")).collect();
            assert_eq!(
                [read.value("A"), Script::read(&written).value("A")],
                [Value::Unknown, Value::Unknown],
                "{script}"
            );
        }
    }

    #[test]
    fn an_array_is_known_only_whole() {
        let values = |text: &str| Script::read(text).values("A").map(|values| values.join(" "));
        assert_eq!(values("A=(x y)\nA=(a \"b\")\nA+=(c)\nA[7]=d").as_deref(), Some("a b c d"));
        assert_eq!([values("A=(a $B)"), values("A=(a)\nx && A[1]=b")], [None, None]);
        assert_eq!(Script::read("A=1").followed_by("unset A").value("A"), Value::Unknown);
    }

    #[test]
    fn a_value_that_doubles_on_each_line_stays_small() {
        let script = Script::read(&format!("A=x\n{}", "A=$A$A\n".repeat(200)));
        assert!(script.assignments.iter().all(|assignment| assignment.text.len() <= 2 * LONGEST_VALUE));
    }
}
