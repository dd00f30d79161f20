//! The command reference, in Markdown. It depends on the definitions alone, not on the terminal or the environment.

use clap::{Arg, ArgAction, Command};

const INTRODUCTION: &str = "\
# Commands

<!-- Generated from the code: cargo run -q -- manual markdown >docs/reference/commands.md -->

`windlass help COMMAND` and `man windlass-COMMAND` say the same. A flag with `...` may be repeated.
[Output](output.md) has the exit codes.
";

/// The heading of the flags that have none in `--help`.
const COMMON: &str = "Common";

struct Section {
    name: String,
    about: String,
    usage: String,
    flags: Vec<Flag>,
}

#[derive(PartialEq)]
struct Flag {
    /// None for a positional argument, which is never shared.
    heading: Option<String>,
    name: String,
    row: String,
}

/// The flags under one of `--help`'s headings that several commands have.
struct Group<'a> {
    heading: &'a str,
    flags: Vec<&'a Flag>,
}

pub fn page(program: Command) -> String {
    let sections = sections(&super::built(program), "");
    let groups = shared_groups(&sections);
    let contents: Vec<_> = sections.iter().map(|section| link(&section.name, &section.name)).collect();
    let mut page = format!("{INTRODUCTION}\n{}\n", contents.join(" ·\n"));
    page.extend(sections.iter().map(|section| section.text(&groups)));
    page.extend(groups.iter().map(|group| format!("\n## {}\n{}", group.title(), table(&group.flags))));
    page
}

fn sections(parent: &Command, prefix: &str) -> Vec<Section> {
    let of = |command: &Command| {
        let name = format!("{prefix}{}", command.get_name());
        if command.has_subcommands() {
            sections(command, &format!("{name} "))
        } else {
            vec![Section::new(name, command)]
        }
    };
    parent.get_subcommands().filter(|command| !command.is_hide_set()).flat_map(of).collect()
}

fn shared_groups(sections: &[Section]) -> Vec<Group<'_>> {
    let mut groups: Vec<Group> = Vec::new();
    let is_shared = |flag: &&Flag| sections.iter().filter(|section| section.flags.contains(flag)).count() > 1;
    for flag in sections.iter().flat_map(|section| &section.flags).filter(is_shared) {
        let Some(heading) = flag.heading.as_deref() else { continue };
        match groups.iter_mut().find(|group| group.heading == heading) {
            None => groups.push(Group { heading, flags: vec![flag] }),
            Some(group) if group.flags.iter().all(|it| it.name != flag.name) => group.flags.push(flag),
            Some(_) => {}
        }
    }
    groups
}

impl Section {
    fn new(name: String, command: &Command) -> Self {
        let is_listed = |arg: &&Arg| !arg.is_hide_set() && arg.get_id() != "help";
        let (positionals, options): (Vec<_>, Vec<_>) =
            command.get_arguments().filter(is_listed).partition(|arg| arg.is_positional());
        let usage = command.clone().render_usage().to_string();
        Self {
            name,
            about: command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default(),
            usage: usage.trim_start_matches("Usage: ").to_owned(),
            flags: positionals.into_iter().chain(options).map(Flag::new).collect(),
        }
    }

    fn text(&self, groups: &[Group]) -> String {
        let Self { name, about, usage, flags } = self;
        let own: Vec<_> = flags.iter().filter(|flag| groups.iter().all(|group| !group.flags.contains(flag))).collect();
        let mut text = format!("\n## {name}\n\n`{usage}`\n\n{}.\n{}", escape(about).trim_end_matches('.'), table(&own));
        let shared: Vec<_> = groups.iter().filter_map(|group| group.mention_for(self)).collect();
        if !shared.is_empty() {
            text += &format!("\nShared flags: {}.\n", shared.join(", "));
        }
        text
    }
}

impl Group<'_> {
    fn title(&self) -> String {
        format!("{} flags", self.heading)
    }

    fn mention_for(&self, section: &Section) -> Option<String> {
        let (has, lacks): (Vec<&Flag>, Vec<_>) = self.flags.iter().partition(|flag| section.flags.contains(flag));
        let names = |flags: &[&Flag]| flags.iter().map(|it| format!("`{}`", it.name)).collect::<Vec<_>>().join(", ");
        let link = link(self.heading, &self.title());
        match (has.len(), lacks.len()) {
            (0, _) => None,
            _ if self.heading == COMMON => Some(format!("{link} ({})", names(&has))),
            (_, 0) => Some(link),
            _ if has.len() <= lacks.len() => Some(format!("{link} (only {})", names(&has))),
            _ => Some(format!("{link} (without {})", names(&lacks))),
        }
    }
}

impl Flag {
    fn new(arg: &Arg) -> Self {
        let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|short| format!("-{short}, "));
        let repeats = !arg.is_positional() && matches!(arg.get_action(), ArgAction::Append);
        let spelling = format!("`{}{arg}{}`", short.unwrap_or_default(), if repeats { "..." } else { "" });
        let cells = [spelling, meaning(arg)].map(|cell| cell.replace('|', "\\|").replace('\n', " "));
        Self {
            heading: (!arg.is_positional()).then(|| arg.get_help_heading().unwrap_or(COMMON).to_owned()),
            name: arg.get_long().map_or_else(|| arg.to_string(), |long| format!("--{long}")),
            row: format!("| {} |\n", cells.join(" | ")),
        }
    }
}

fn meaning(arg: &Arg) -> String {
    let mut meaning = arg.get_long_help().or(arg.get_help()).map(ToString::to_string).unwrap_or_default();
    let mut note = |label: &str, values: Vec<String>| {
        if !values.is_empty() {
            meaning += &format!(" [{label}: `{}`]", values.join("`, `"));
        }
    };
    if arg.get_action().takes_values() {
        let choices = arg.get_possible_values().into_iter().filter(|it| !it.is_hide_set());
        note("one of", choices.map(|it| it.get_name().to_owned()).collect());
        note("default", arg.get_default_values().iter().map(|it| it.display().to_string()).collect());
    }
    note("variable", arg.get_env().iter().map(|it| it.display().to_string()).collect());
    escape(&meaning)
}

fn table(flags: &[&Flag]) -> String {
    let rows: String = flags.iter().map(|flag| flag.row.as_str()).collect();
    if rows.is_empty() { rows } else { format!("\n| argument | meaning |\n|---|---|\n{rows}") }
}

fn link(text: &str, title: &str) -> String {
    format!("[{text}](#{})", title.to_lowercase().replace(' ', "-"))
}

/// Help is plain text but for its code spans.
fn escape(help: &str) -> String {
    let mut is_code = false;
    let mut escaped = String::new();
    for c in help.chars() {
        is_code ^= c == '`';
        if !is_code && matches!(c, '<' | '*') {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flag(name: &'static str) -> Arg {
        Arg::new(name).long(name).action(ArgAction::SetTrue).help("Text")
    }

    #[test]
    fn shared_flags_stand_once_and_each_command_names_those_that_it_has() {
        let taking = |name, flags: &[&'static str]| {
            Command::new(name).about("About").args(flags.iter().map(|it| flag(it).help_heading("Net")))
        };
        let commands = [
            taking("all", &["a", "b", "c"]),
            taking("more", &["a", "b", "c", "own"]),
            taking("most", &["a", "b"]),
            taking("few", &["c"]),
            taking("none", &[]),
            taking("one", &[]).arg(flag("yes")),
            taking("two", &[]).arg(flag("yes")),
        ];
        let page = page(Command::new("tool").subcommands(commands));
        let head = "| argument | meaning |\n|---|---|\n";
        for expected in [
            "`tool all [OPTIONS]`\n\nAbout.\n\nShared flags: [Net](#net-flags).\n\n## more",
            &format!("{head}| `--own` | Text |\n\nShared flags: [Net](#net-flags).\n\n## most"),
            "[Net](#net-flags) (without `--c`).\n\n## few",
            "[Net](#net-flags) (only `--c`).\n\n## none",
            "`tool two [OPTIONS]`\n\nAbout.\n\nShared flags: [Common](#common-flags) (`--yes`).",
            &format!("## Net flags\n\n{head}| `--a` | Text |\n| `--b` | Text |\n| `--c` | Text |\n"),
        ] {
            assert!(page.contains(expected), "{expected}\nis not in\n{page}");
        }
    }

    #[test]
    fn a_row_says_all_of_a_flag_and_nothing_of_the_environment() {
        let option = || Arg::new("x").long("x").help("Text");
        for (arg, row) in [
            (flag("x").short('y'), "| `-y, --x` | Text |"),
            (option().action(ArgAction::Append), "| `--x <x>...` | Text |"),
            (option().value_parser(["a", "b"]).default_value("a"), "Text [one of: `a`, `b`] [default: `a`] |"),
            (option().env("PATH"), "| Text [variable: `PATH`] |"),
            (flag("x").help("a|b <c> `<*>`\nd"), "| a\\|b \\<c> `<*>` d |"),
        ] {
            let page = page(Command::new("tool").subcommand(Command::new("run").arg(arg)));
            assert!(page.ends_with(&format!("{row}\n")), "{row}\ndoes not end\n{page}");
        }
    }
}
