//! The settings by which a `dkms.conf` keeps its package from a kernel, as dkms evaluates them.

use regex_lite::Regex;
use strum::IntoEnumIterator;

use super::cause::{Doubt, Exclusion, Package, Setting};
use crate::diagnose::cause::{Effect, Problem};
use crate::formats::shell::Script;
use crate::system::dkms;
use crate::system::kernel::target::Target;

/// Each conditional `+=` doubles the values that a setting can have.
const MOST_VALUES: usize = 64;

/// `Effect::Refuses` if DKMS is certain to skip the package, and `Effect::Warns` if it may or should.
pub fn exclusion(script: &Script, target: &Target) -> Option<Problem> {
    let found = Setting::iter().filter_map(|setting| by_setting(setting, script, target));
    let exclusion = found.min_by_key(|exclusion| exclusion.doubt.is_some())?;
    let effect = if exclusion.doubt.is_some() { Effect::Warns } else { Effect::Refuses };
    Some(Problem::new(effect, Package::Excluded(exclusion)))
}

fn by_setting(setting: Setting, script: &Script, target: &Target) -> Option<Exclusion> {
    let name: &str = setting.into();
    let values = possible_values(script, name);
    let unmet: Vec<(String, bool)> = values
        .iter()
        .filter(|(value, _)| !value.is_empty())
        .filter_map(|(value, is_exact)| {
            unmet(setting, value, target).map(|(part, is_sure)| (part, is_sure && *is_exact))
        })
        .collect();
    let is_certain = unmet.len() == values.len() && unmet.iter().all(|(_, is_sure)| *is_sure);
    let (value, _) = unmet.into_iter().next_back()?;
    let is_recent = matches!(setting, Setting::KernelMin | Setting::KernelMax | Setting::Config);
    let doubt = match is_certain && !script.includes_another {
        false => Some(Doubt::NeedsRun),
        true => (is_recent && !dkms::obeys(&target.machine.root, name, dkms::RANGES_FROM)).then_some(Doubt::OldDkms),
    };
    Some(Exclusion { setting, value, doubt })
}

/// Each value that a variable can have at the end, and whether all of it is known.
fn possible_values(script: &Script, name: &str) -> Vec<(String, bool)> {
    let mut values = vec![(String::new(), true)];
    for set in script.of(name).filter(|set| set.index == "0") {
        let starts = if set.appends { values.clone() } else { vec![(String::new(), true)] };
        let new = starts.into_iter().map(|(start, is_exact)| (start + &set.value, is_exact && set.is_exact));
        values.retain(|_| set.is_conditional);
        values.extend(new);
        if values.len() > MOST_VALUES {
            values = vec![(set.value.clone(), false)];
        }
    }
    values
}

/// What the kernel does not meet of a value, and whether that is sure.
fn unmet(setting: Setting, value: &str, target: &Target) -> Option<(String, bool)> {
    let release = target.release();
    let order = || Some(padded(release?).cmp(&padded(value)));
    let is_sure = match setting {
        Setting::Kernel => mismatch(value, release?)?,
        // `uname -m` has several names for each 32-bit architecture.
        Setting::Arch => mismatch(value, target.kernel.arch?.uname()?)? && target.kernel.arch?.is_64,
        Setting::KernelMin => order()?.is_lt().then_some(true)?,
        Setting::KernelMax => order()?.is_gt().then_some(true)?,
        Setting::ObsoleteBy => order()?.is_ge().then_some(true)?,
        Setting::Config => {
            let switches = target.config.as_ref()?.switches();
            let is_on = |option: &str| switches.lines().any(|line| line.split('=').next() == Some(option));
            let is_met = |word: &str| word.strip_prefix('!').map_or_else(|| is_on(word), |option| !is_on(option));
            let word = value.split_whitespace().find(|word| !is_met(word))?;
            // dkms gives each word to grep, as a pattern.
            return Some((word.to_owned(), word.chars().all(|c| c.is_ascii_alphanumeric() || "_!".contains(c))));
        }
    };
    Some((value.to_owned(), is_sure))
}

/// Nothing if bash's `=~` matches, and else whether it is sure not to.
fn mismatch(pattern: &str, text: &str) -> Option<bool> {
    // POSIX has no `\d`, and nothing that starts with `(?`.
    let regex = Regex::new(&pattern.replace(r"\d", "d")).ok().filter(|_| !pattern.contains("(?"));
    let is_gnu_only = [r"\<", r"\>", r"\`", r"\'"].iter().any(|escape| pattern.contains(escape));
    regex.map_or(Some(false), |regex| (!regex.is_match(text)).then_some(!is_gnu_only))
}

/// dkms compares releases as text, with each number padded to three digits. So 6.12.1 is above a maximum of 6.12.
fn padded(release: &str) -> Vec<u8> {
    let runs = release.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let zeros = |run: &[u8]| if run[0].is_ascii_digit() { 3usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', zeros(run)).chain(run.iter().copied())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_excludes_what_it_excludes_in_bash() {
        let patterns =
            [r"^(5\.[6-9]\.|[6-9]\.)", r"^4\.", r"^\d", "^[[:digit:]]{1,2}[.]1", "REQUIRES CONFIG_X", r"el[89]|\+deb"];
        for (pattern, release) in
            patterns.iter().flat_map(|it| ["6.12.9+deb12-amd64", "4.18.0-5.el8"].map(|to| (it, to)))
        {
            let bash = std::process::Command::new("bash").args(["-c", "[[ $0 =~ $1 ]]", release, pattern]).status();
            assert_eq!(mismatch(pattern, release), (!bash.unwrap().success()).then_some(true), "{pattern} {release}");
        }
        assert_eq!(mismatch("^(?!6)", "6.1"), Some(false));
    }

    #[test]
    fn releases_are_padded_as_dkms_pads_them() {
        assert_eq!(padded("6.12.1034-5.el9"), b"006.012.1034-005.el009");
        assert!(padded("6.12.1") > padded("6.12") && padded("6.9.12") < padded("6.12"));
    }

    #[test]
    fn a_conditional_line_adds_a_value_and_a_plain_one_replaces_all() {
        let values =
            |text: &str| possible_values(&Script::read(text), "A").into_iter().map(|(it, _)| it).collect::<Vec<_>>();
        assert_eq!(values("A=1\nx && A+=2"), ["1", "12"]);
        assert_eq!(values("x && A=1"), ["", "1"]);
        assert_eq!(values("x && A=1\nA=2"), ["2"]);
        assert!(values(&"x && A+=1\n".repeat(200)).len() <= MOST_VALUES);
    }
}
