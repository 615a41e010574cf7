//! A named comparison: the unit that the suite counts.

use std::fmt::Debug;

use anyhow::{Result, ensure};

pub struct Check<'a> {
    pub name: String,
    /// On success, a few words on what was seen.
    body: Box<dyn Fn() -> Result<String> + Send + Sync + 'a>,
}

impl<'a> Check<'a> {
    pub fn new(name: String, body: impl Fn() -> Result<String> + Send + Sync + 'a) -> Self {
        let body = Box::new(body);
        Self { name, body }
    }

    /// Prints the outcome, and tells whether it is a pass.
    pub fn run(&self) -> bool {
        let outcome = (self.body)();
        match &outcome {
            Ok(seen) => println!("ok    {}: {seen}", self.name),
            Err(error) => {
                let error = format!("{error:#}").replace('\n', "\n        ");
                println!("FAIL  {}: {error}", self.name);
            }
        }
        outcome.is_ok()
    }
}

pub fn same<T: PartialEq + Debug>(what: &str, expected: T, modcheck: T) -> Result<()> {
    ensure!(expected == modcheck, "{what}\nexpected: {expected:?}\nmodcheck: {modcheck:?}");
    Ok(())
}
