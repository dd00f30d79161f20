//! Makes manifests that are valid and odd: in their characters, their spellings, their nulls and their repeats.

use fastrand::Rng;

/// What YAML, JSON, JSON patch or Go's encoder treat in a way of their own.
const CHARACTERS: &str = "\0\u{1}\u{7}\u{8}\t\n\u{b}\u{c}\r\u{1b}\u{7f}\u{80}\u{85}\u{92}\u{9f}\u{a0}\u{2028}\u{2029}\u{d7ff}\
    \u{e000}\u{feff}\u{fffd}\u{fffe}\u{ffff}\u{10000}\u{10ffff}é語😀   \"'\\/~<>&#:,-?*!%@`|{}[]ab01";

/// Strings, as YAML can spell them.
const STRINGS: &str = r#"word|'it''s'|""|''|"1"|'true'|"null"|'~'|1.2.3|2024-01-01|2024-01-01T10:00:00Z|12:30:45|0x|1e|_1|a#b|a:b
!!str 5|!!str yes|!!binary aGk=|=|'<<'|"\x41\u00e9\U0001F600\N\_\L\P\e\0"|two  words|'  padded  '|---x|.|+|nULL"#;

const OTHER_SCALARS: &str =
    "0|-0|7|+7|-7|007|0644|0o17|089|0x1F|0b101|1_000|1.0|1.10|-0.0|.5|5.|1e3|1E-7|1.5e+10|1e21|1e300|0.1
123456789.123456789|9007199254740993|9223372036854775807|-9223372036854775808|1e19|!!float 3|!!int '4'
true|False|yes|NO|on|Off|y|N|null|~|Null";

const BLOCKS: [&str; 5] =
    ["|\n  a\n   b\n", "|-\n  a: #b \n\n  c", "|+\n  a\n\n", ">\n  a\n  b\n\n   c\n  d", ">2-\n   a\n  b"];

pub struct Generator(pub Rng);

impl Generator {
    /// One manifest of each kind, with its path in the API. Every call gives other content under the same names.
    pub fn objects(&mut self) -> Vec<(&'static str, String)> {
        vec![
            ("api/v1/configmaps", self.config_map()),
            ("api/v1/secrets", self.secret()),
            ("api/v1/serviceaccounts", self.service_account()),
            ("apis/apps/v1/deployments", self.deployment()),
            ("apis/batch/v1/cronjobs", self.cron_job()),
            ("apis/$APP.test/v1/widgets", self.widget()),
        ]
    }

    fn pick(&mut self, choices: &str) -> String {
        let choices: Vec<_> = choices.split(['|', '\n']).collect();
        choices[self.0.usize(..choices.len())].into()
    }

    fn some(&mut self, most: usize, mut one: impl FnMut(&mut Self, usize) -> String) -> String {
        (0..self.0.usize(..=most)).map(|index| one(self, index)).collect::<Vec<_>>().join(", ")
    }

    fn list(&mut self, most: usize, mut item: impl FnMut(&mut Self) -> String) -> String {
        if self.0.u8(..8) == 0 { "null".into() } else { format!("[{}]", self.some(most, |it, _| item(it))) }
    }

    fn odd_text(&mut self) -> String {
        let characters: Vec<_> = CHARACTERS.chars().collect();
        let spell = |character: char| match character {
            '"' | '\\' => format!("\\{character}"),
            ' '..='~' | 'é' | '語' | '😀' => character.into(),
            _ => format!("\\U{:08x}", u32::from(character)),
        };
        (0..self.0.usize(..12)).map(|_| spell(characters[self.0.usize(..characters.len())])).collect()
    }

    fn string(&mut self) -> String {
        if self.0.bool() { format!("\"{}\"", self.odd_text()) } else { self.pick(STRINGS) }
    }

    fn string_or_null(&mut self) -> String {
        if self.0.u8(..6) == 0 { self.pick("null|~") } else { self.string() }
    }

    fn strings(&mut self) -> String {
        let entry = |it: &mut Self, index| match it.0.u8(..6) {
            0 => format!("blank{index}: {}", it.pick("null|~")),
            _ => format!("key{index}: {}", it.string()),
        };
        format!("{{{}}}", self.some(4, entry))
    }

    fn head(&mut self, api_version: &str, kind: &str) -> String {
        let labels = self.pick("null|{}|{a: b}|{blank: ~, c: '1'}");
        let metadata = format!("{{name: odd, labels: {labels}, annotations: {}}}", self.strings());
        format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {metadata}\n")
    }

    fn config_map(&mut self) -> String {
        let block = BLOCKS[self.0.usize(..BLOCKS.len())].replace('\n', "\n  ");
        let (head, key) = (self.head("v1", "ConfigMap"), self.pick("plain|80|0x10|1.5|yes|'007'"));
        format!("{head}data:\n  <<: {}\n  block: {block}\n  {key}: {}\n", self.strings(), self.string())
    }

    fn secret(&mut self) -> String {
        let data = self.pick("null|{}|{a: eA==}|{blank: null, key0: eQ==}|{a: \"eHh4\\neHh4\"}");
        let plain = self.some(3, |it, index| format!("key{index}: {}", it.string()));
        format!("{}data: {data}\nstringData: {{{plain}}}\n", self.head("v1", "Secret"))
    }

    fn references(&mut self) -> String {
        self.list(3, |it| format!("{{name: {}}}", it.pick("one|two")))
    }

    fn service_account(&mut self) -> String {
        let head = self.head("v1", "ServiceAccount");
        format!("{head}secrets: {}\nimagePullSecrets: {}\n", self.references(), self.references())
    }

    fn container(&mut self, name: &str) -> String {
        let env = self.list(5, |it| {
            let from = it.pick("fieldRef: {fieldPath: metadata.name}|configMapKeyRef: {name: other, key: k}");
            let source = if it.0.u8(..4) == 0 {
                format!("valueFrom: {{{from}}}")
            } else {
                format!("value: {}", it.string_or_null())
            };
            format!("{{name: {}, {source}}}", it.pick("A|B|C"))
        });
        let ports = self.some(3, |it, index| {
            let name = it.pick(&format!("p{index}|q{index}|null"));
            format!("{{containerPort: {}, name: {name}, protocol: {}}}", it.pick("80|0x50|81"), it.pick("TCP|UDP|null"))
        });
        let args = self.list(3, Self::string_or_null);
        let limits = self.pick("null|{}|{cpu: 0.5}|{cpu: 1000m, memory: 1e9}|{memory: 1.5Gi}");
        format!(
            "{{name: {name}, image: 'odd:1', env: {env}, ports: [{ports}], args: {args}, resources: {{limits: {limits}}}}}"
        )
    }

    fn pod(&mut self, restart_policy: &str) -> String {
        let aliases =
            self.list(3, |it| format!("{{ip: 192.0.2.{}, hostnames: [{}.test]}}", it.pick("1|2"), it.pick("a|b|c")));
        let (main, init, secrets) = (self.container("main"), self.container("init"), self.references());
        format!(
            "{{metadata: {{labels: {{app: odd}}, annotations: {}}}, spec: {{restartPolicy: {restart_policy}, \
            containers: [{main}], initContainers: [{init}], hostAliases: {aliases}, imagePullSecrets: {secrets}}}}}",
            self.strings()
        )
    }

    fn deployment(&mut self) -> String {
        let (head, limit) = (self.head("apps/v1", "Deployment"), self.pick("null|010|0x10|1_0|3.0|1e1"));
        let selector = "{matchLabels: {app: odd}}";
        format!(
            "{head}spec: {{replicas: 0, revisionHistoryLimit: {limit}, selector: {selector}, template: {}}}\n",
            self.pod("Always")
        )
    }

    fn cron_job(&mut self) -> String {
        let (head, yes) = (self.head("batch/v1", "CronJob"), self.pick("true|yes|On|Y"));
        format!(
            "{head}spec: {{schedule: '@daily', suspend: {yes}, jobTemplate: {{spec: {{template: {}}}}}}}\n",
            self.pod("Never")
        )
    }

    fn map(&mut self, depth: usize) -> String {
        let entries = self.some(5, |it, index| {
            let length = if it.0.u8(..8) == 0 { it.0.usize(900..1100) } else { 0 };
            format!("? \"{index}{}{}\" : {}", it.odd_text(), "k".repeat(length), it.anything(depth))
        });
        format!("{{{entries}}}")
    }

    fn anything(&mut self, depth: usize) -> String {
        match self.0.u8(..if depth == 0 { 4 } else { 6 }) {
            0 => self.string(),
            1..4 => self.pick(OTHER_SCALARS),
            4 => self.list(4, |it| it.anything(depth - 1)),
            _ => self.map(depth - 1),
        }
    }

    fn widget(&mut self) -> String {
        let head = self.head("$APP.test/v1", "Widget");
        let (text, note, options) = (self.string_or_null(), self.string_or_null(), self.strings());
        let ratio = self.pick("null|1|1.0|0.10|1e-7|1e21");
        let parts =
            self.some(3, |it, index| format!("{{name: \"{index}{}\", text: {}}}", it.odd_text(), it.string_or_null()));
        format!(
            "{head}spec: {{text: {text}, note: {note}, ratio: {ratio}, options: {options}, parts: [{parts}], values: {}}}\n",
            self.map(3)
        )
    }
}
