"""Seeded generators of an ApplicationSet, and the clusters and files that they read."""

import json
from dataclasses import dataclass, field

from .case import Case, Object

# These need not exist. Their addresses are closed ports of the lab's own loopback.
CLUSTERS = [
    {"name": name, "server": f"https://127.0.0.1:{port}", "labels": labels, "annotations": annotations}
    for port, (name, labels, annotations) in enumerate(
        [
            ("eu-1", {"env": "prod", "region": "eu"}, {"team": "Blue Team"}),
            ("eu-2", {"env": "dev", "region": "eu", "example.com/gpu": "true"}, {}),
            ("us-1", {"env": "prod"}, {"team": "red", "example.com/size": "3"}),
        ],
        start=1,
    )
]
CLUSTER_SELECTORS = [
    {"matchLabels": {"env": "prod"}},
    {"matchLabels": {"env": "prod", "region": "eu"}},
    {"matchLabels": {"argocd.argoproj.io/secret-type": "cluster"}},
    {"matchExpressions": [{"key": "env", "operator": "In", "values": ["dev", "test"]}]},
    {"matchExpressions": [{"key": "region", "operator": "NotIn", "values": ["eu"]}]},
    {"matchExpressions": [{"key": "region", "operator": "Exists"}]},
    {"matchExpressions": [{"key": "example.com/gpu", "operator": "DoesNotExist"}]},
    {},
]
TEXTS = [
    "plain",
    "Mixed_Case.1",
    "two words",
    "a/b/c.txt",
    "007",
    "true",
    "",
    "é ü",
    'say "x"',
    "a,b",
    "<&>",
    "{{left}}",
]
DATA = [3, 1.5, 1000000, 12345678901, True, ["a", "b"], {"deep": {"er": "x"}}, [{"k": 1}]]
ENVIRONMENTS = ["dev", "test", "prod"]


@dataclass
class Generator:
    spec: Object
    # The parameters that tell its results apart.
    identity: list[str]
    # The parameters that each result has as a string, with some of their values.
    texts: dict[str, list[str]]
    # Parameters that are no strings, or that a result may lack.
    others: list[str] = field(default_factory=list)

    def joined(self, other: "Generator", spec: Object) -> "Generator":
        return Generator(spec, self.identity + other.identity, self.texts | other.texts, self.others + other.others)


class Generators:
    def __init__(self, case: Case, is_go: bool) -> None:
        self.case = case
        self.is_go = is_go
        # In the Go dialect, Argo CD panics when it merges a list's `values` into those of another generator.
        self.map_of_list = "settings" if is_go else "values"

    def use(self, parameter: str) -> str:
        space = self.case.choice(["", " "])
        return "{{" + space + ("." if self.is_go else "") + parameter + space + "}}"

    def with_values(self, generator: Generator, name: str) -> Generator:
        if self.case.chance(0.4):
            (settings,) = generator.spec.values()
            settings["values"] = {name: "of-" + self.use(self.case.choice(list(generator.texts))), "fixed": "1"}
            generator.texts |= {f"values.{name}": [], "values.fixed": ["1"]}
        return generator

    def with_selector(self, generator: Generator) -> Generator:
        known = [(key, values) for key, values in generator.texts.items() if values]
        if known and self.case.chance(0.25):
            key, values = self.case.choice(known)
            expression = {
                "key": key,
                "operator": self.case.choice(["In", "NotIn"]),
                "values": self.case.some(values, 1, 2),
            }
            generator.spec["selector"] = self.case.choice(
                [
                    {"matchLabels": {key: self.case.choice(values)}},
                    {"matchExpressions": [expression]},
                    {"matchExpressions": [expression, {"key": "absent", "operator": "DoesNotExist"}]},
                    {
                        "matchExpressions": [
                            {"key": self.case.choice([key, *generator.others[:1]]), "operator": "Exists"}
                        ]
                    },
                ]
            )
        return generator

    def elements(self) -> Generator:
        case = self.case
        names = case.some(ENVIRONMENTS, 2)
        items = [
            {"env": name, "text": case.choice(TEXTS)} | case.maybe(0.5, extra=case.choice(TEXTS)) for name in names
        ]
        for item in items:
            item |= case.maybe(0.3, **{self.map_of_list: {"own": case.choice(TEXTS)}})
            item |= case.maybe(0.5 if self.is_go else 0.01, data=case.choice(DATA))
        settings = {"elements": items}
        if case.chance(0.2):
            settings = {"elements": items[:1], "elementsYaml": "".join(f"- {json.dumps(it)}\n" for it in items[1:])}
        return Generator({"list": settings}, ["env"], {"env": names, "text": []}, ["extra", "values.own", "data"])

    def clusters(self) -> Generator:
        settings = self.case.maybe(0.7, selector=self.case.choice(CLUSTER_SELECTORS))
        texts = {"name": [it["name"] for it in CLUSTERS], "nameNormalized": [], "server": []}
        others = ["metadata.labels.region", "metadata.labels.env", "metadata.labels.example.com/gpu", "project"]
        others += ["metadata.annotations.team"]
        return self.with_values(Generator({"clusters": settings}, ["nameNormalized"], texts, others), "cluster")

    def git(self, kind: str, patterns: list[Object], prefix: str, names: list[str]) -> Generator:
        settings = {"repoURL": self.case.url, "revision": self.case.choice(["HEAD", "main"]), kind: patterns}
        path = "path"
        if prefix or self.case.chance(0.15):
            settings["pathParamPrefix"] = prefix or kind
            path = f"{prefix or kind}.path"
        texts = {
            f"{path}.path" if self.is_go else path: [],
            f"{path}.basename": names,
            f"{path}.basenameNormalized": [],
        }
        others = [f"{path}[0]", f"{path}[1]", f"{path}[2]", f"{path}.filename", f"{path}.filenameNormalized"]
        return Generator({"git": settings}, [f"{path}.basenameNormalized"], texts, others)

    def directories(self) -> Generator:
        case = self.case
        paths = [
            "services/Mail_Room",
            "services/old",
            "services/.draft",
            "services/cart/inner",
            "tools/v1.2",
            "tools/db",
        ]
        for path in ["services/cart", *case.some(paths, 2, 5)]:
            case.files[f"{path}/README"] = "A directory.\n"
        wanted = [["services/*"], ["services/*", "tools/*"], ["*/[a-d]*"], ["services/**"], ["services/*/*", "*/c?rt"]]
        patterns = [{"path": it} for it in case.choice(wanted)]
        if case.chance(0.4):
            excluded = case.choice(["services/old", "*/M*", "tools/*", "services"])
            patterns.insert(case.randint(0, len(patterns)), {"path": excluded, "exclude": True})
        return self.with_values(self.git("directories", patterns, "", ["cart", "old", "Mail_Room"]), "directory")

    def files(self) -> Generator:
        case = self.case

        def tenant(name: str) -> Object:
            more = case.maybe(0.6, data=case.choice(DATA), zones=["a", "b"])
            return {"tenant": {"name": name, "note": case.choice(TEXTS)} | more}

        case.files["tenants/oak/config.json"] = json.dumps(tenant("oak"))
        case.files["tenants/Elm_2/deep/config.json"] = json.dumps([tenant("elm"), tenant("ash")])
        case.files["tenants/fir/My_Config.yaml"] = "tenant:\n  name: fir\n  note: 'no'\n  data: " + case.choice(
            ["1.10", "yes", "010", "2024-01-01", "1e3", "~"]
        )
        wanted = [["tenants/*/config.json"], ["tenants/**/*.json"], ["tenants/*.yaml", "tenants/oak/*"], ["tenants/*"]]
        patterns = [{"path": it} for it in case.choice(wanted)]
        if case.chance(0.25):
            patterns.append({"path": case.choice(["tenants/oak/config.json", "tenants/*/deep/*"]), "exclude": True})
        generator = self.git("files", patterns, "file" if "services/cart/README" in case.files else "", ["oak", "deep"])
        generator.identity = ["tenant.name"]
        generator.texts |= {"tenant.name": ["oak", "elm", "fir"], "tenant.note": []}
        generator.others += ["tenant.data", "tenant.data.0", "tenant.data.deep.er", "tenant.zones.1"]
        return self.with_values(generator, "file")

    def dependent(self) -> Generator:
        """A matrix whose second generator uses the parameters of its first."""
        if self.case.chance(0.5):
            first, second = self.elements(), self.clusters()
            second.spec["clusters"]["selector"] = {"matchLabels": {"env": self.use("env")}}
        elif self.is_go and self.case.chance(0.5):
            first = self.files()
            elements = "{{ range dig `zones` (list `none`) .tenant }}- zone: {{ . }}\n{{ end }}"
            second = Generator({"list": {"elements": [], "elementsYaml": elements}}, ["zone"], {"zone": ["a"]})
        else:
            for path in ("stages/dev/web", "stages/prod/web", "stages/prod/db"):
                self.case.files[f"{path}/README"] = "A directory.\n"
            first, second = self.elements(), self.git("directories", [{"path": f"stages/{self.use('env')}/*"}], "", [])
        return first.joined(second, {"matrix": {"generators": [first.spec, second.spec]}})

    def matrix(self, may_nest: bool) -> Generator:
        if self.case.chance(0.3):
            return self.dependent()
        if may_nest and self.case.chance(0.25):
            makers = [lambda: self.merge(self.clusters()), self.case.choice([self.elements, self.directories])]
            self.case.shuffle(makers)
        else:
            makers = self.case.sample([self.elements, self.clusters, self.directories, self.files], 2)
            # The second of two git generators needs a prefix, which `files` takes if it is that.
            if makers == [self.files, self.directories]:
                makers.reverse()
        first, second = (self.with_selector(make()) for make in makers)
        return first.joined(second, {"matrix": {"generators": [first.spec, second.spec]}})

    def merge(self, base: Generator) -> Generator:
        case = self.case
        # In the Go dialect a dotted key is null for every result.
        keys = [key for key in ("name", "env") if key in base.texts] or (base.identity if not self.is_go else [])
        if not keys:
            return base
        rows = {"name": [it["name"] for it in CLUSTERS], "env": ENVIRONMENTS, "tenant.name": ["oak", "ash"]}
        specs = [base.spec]
        for layer in range(case.randint(1, 2)):
            if keys == ["name"] and case.chance(0.5):
                values = {"fixed": f"layer-{layer}", "layered": self.use("name")}
                specs.append({"clusters": {"selector": case.choice(CLUSTER_SELECTORS), "values": values}})
                continue
            matches = {tuple(case.choice(rows.get(key, ["cart", "old"])) for key in keys): None for _ in range(3)}
            items = [dict(zip(keys, it)) | {"text": f"layer-{layer}"} for it in matches]
            layered = {self.map_of_list: {"layered": "list"}}
            specs.append({"list": {"elements": [it | case.maybe(0.5, **layered) for it in items]}})
        spec = {"merge": {"mergeKeys": keys, "generators": specs}}
        return Generator(spec, base.identity, base.texts, [*base.others, "text", "values.layered", "values.fixed"])

    def any(self) -> Generator:
        simple = [self.elements, self.clusters, self.directories, self.files]
        kind = self.case.choice(["simple", "simple", "matrix", "matrix", "merge", "merge", "merge of a matrix"])
        if kind == "simple":
            generator = self.case.choice(simple)()
        elif kind == "matrix":
            generator = self.matrix(may_nest=True)
        elif kind == "merge":
            generator = self.merge(self.with_selector(self.case.choice([*simple, self.clusters])()))
        else:
            first, second = self.elements(), self.clusters()
            generator = self.merge(first.joined(second, {"matrix": {"generators": [first.spec, second.spec]}}))
        return generator if "selector" in generator.spec else self.with_selector(generator)
