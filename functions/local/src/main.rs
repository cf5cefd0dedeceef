//! The entry point of the `braidcast` command.

fn main() -> std::process::ExitCode {
    braidcast::main()
}
