//! What one run of a program may use, and the errors for one that wants more.

use std::env;
use std::time::Duration;

use windlass_formats::parse_duration;
use windlass_manifest::Diagnostic;

const CPU_VARIABLE: &str = "WINDLASS_RENDER_CPU";
const MEMORY_VARIABLE: &str = "WINDLASS_RENDER_MEMORY";
const DEFAULT_MEMORY: u64 = 1 << 30;
/// How long a run may last, which leaves time for a slow download or for typing a passphrase.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub(crate) enum Program {
    Jsonnet,
    Helm,
    Helmfile,
    Sops,
}

impl Program {
    pub fn name(self) -> &'static str {
        match self {
            Self::Jsonnet => "jsonnet",
            Self::Helm => "helm",
            Self::Helmfile => "helmfile",
            Self::Sops => "sops",
        }
    }

    fn default_cpu(self) -> Duration {
        Duration::from_secs(match self {
            Self::Jsonnet => 5,
            Self::Helm | Self::Sops => 8,
            Self::Helmfile => 60,
        })
    }

    fn suspect(self) -> &'static str {
        match self {
            Self::Jsonnet => "look for a recursion that branches, a huge range, or a value that keeps doubling",
            Self::Helm | Self::Helmfile => "look for a template with a huge loop, or with a value that keeps doubling",
            Self::Sops => "see whether `sops --decrypt FILE` works",
        }
    }
}

pub(super) struct Allowance {
    program: Program,
    pub cpu: Duration,
    pub memory: u64,
    pub patience: Duration,
}

impl Allowance {
    pub fn of(program: Program) -> Result<Self, Diagnostic> {
        let cpu = setting(CPU_VARIABLE, "30s", |text| parse_duration(text).ok().filter(|cpu| !cpu.is_zero()))?;
        let cpu = cpu.unwrap_or(program.default_cpu());
        let memory = setting(MEMORY_VARIABLE, "2Gi", parse_size)?.unwrap_or(DEFAULT_MEMORY);
        Ok(Self { program, cpu, memory, patience: DEFAULT_PATIENCE.max(cpu.saturating_mul(4)) })
    }

    pub fn out_of_cpu(&self) -> Diagnostic {
        let what = format!("has run too long: it has used up its limit of {:?} of processor time", self.cpu);
        self.error(&what).hint(format!("{}; if all is as meant, raise {CPU_VARIABLE}", self.program.suspect()))
    }

    pub fn out_of_memory(&self) -> Diagnostic {
        let what = format!("needs too much memory: more than its limit of {} MiB", self.memory >> 20);
        self.error(&what).hint(format!("{}; if all is as meant, raise {MEMORY_VARIABLE}", self.program.suspect()))
    }

    /// The error for a run that has met a limit of the system or of the container before its own.
    pub fn out_of_system_memory(&self) -> Diagnostic {
        self.error("needs too much memory: more than the limit of this machine or container leaves it")
            .hint(self.program.suspect())
    }

    pub fn killed(&self) -> Diagnostic {
        self.error("was killed, as the system does when memory runs out").hint(self.program.suspect())
    }

    pub fn out_of_patience(&self) -> Diagnostic {
        self.error(&format!("has not ended within the limit of {} s", self.patience.as_secs()))
            .hint("look for a server that does not answer, or a prompt that nobody sees")
    }

    fn error(&self, what: &str) -> Diagnostic {
        Diagnostic::error(format!("{} {what}", self.program.name()))
    }
}

fn setting<T>(name: &str, example: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Diagnostic> {
    let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    let invalid = || Diagnostic::error(format!("{name} is not valid")).hint(format!("write it like `{example}`"));
    value.to_str().and_then(parse).map(Some).ok_or_else(invalid)
}

fn parse_size(text: &str) -> Option<u64> {
    let in_unit = |(suffix, unit): (&str, u64)| text.strip_suffix(suffix)?.parse::<u64>().ok()?.checked_mul(unit);
    [("Mi", 1 << 20), ("Gi", 1 << 30)].into_iter().find_map(in_unit).filter(|bytes| *bytes > 0)
}
