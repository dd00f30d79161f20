//! The two output streams, colour, and the defusing of text that came from elsewhere.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};
use windlass_manifest::Diagnostic;
pub use windlass_words::printable;

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTABLE: Style = AnsiColor::Yellow.on_default();
pub const QUIET: Style = Style::new().dimmed();
pub const STRONG: Style = Style::new().bold();

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Writes data to standard output, byte for byte.
pub fn print_data(data: &str) -> Result<(), Diagnostic> {
    write_result(io::stdout().lock(), data)
}

/// Writes text made with [`paint`] to standard output; colour is kept only where it is wanted.
pub fn print_styled(text: &str) -> Result<(), Diagnostic> {
    write_result(anstream::stdout().lock(), text)
}

/// Writes one line of JSON to standard output.
pub fn print_json(value: &impl serde::Serialize) -> Result<(), Diagnostic> {
    let json = serde_json::to_string(value).map_err(|why| Diagnostic::error(format!("cannot write JSON: {why}")))?;
    print_data(&(json + "\n"))
}

fn write_result(mut stream: impl Write, text: &str) -> Result<(), Diagnostic> {
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        // A reader that has seen enough, such as `head`, is no failure.
        Err(why) if why.kind() == io::ErrorKind::BrokenPipe => IS_CLOSED.store(true, Ordering::Relaxed),
        written => written.map_err(|why| Diagnostic::error(format!("cannot write to standard output: {why}")))?,
    }
    Ok(())
}

/// Whether nobody reads standard output any more.
pub fn is_closed() -> bool {
    IS_CLOSED.load(Ordering::Relaxed)
}

pub fn clear_screen() -> Result<(), Diagnostic> {
    print_data("\x1b[H\x1b[2J")
}

/// The lines of the terminal that standard output goes to.
pub fn height() -> usize {
    console::Term::stdout().size().0.into()
}

/// Writes progress or problems to standard error. If that fails there is nowhere left to say so.
pub fn tell(text: &str) {
    let _ = anstream::stderr().lock().write_all(text.as_bytes());
}

/// `text` in a style, made [`printable`].
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", printable(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_text_cannot_command_the_terminal() {
        assert_eq!(printable("a\x1b[2J\r\n\u{202e}é\tb"), "a\\u{1b}[2J\\r\\n\\u{202e}é\tb");
    }
}
