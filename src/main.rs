use std::process::ExitCode;

fn main() -> ExitCode {
    modcheck::run_command_line()
}
