use super::*;

fn variables() -> Variables {
    let values = [
        ("v", "Hello.tar.gz"),
        ("path", "a/b/c"),
        ("n", "3"),
        ("empty", ""),
        ("lines", "one\ntwo\n"),
        ("quote", "\""),
        ("on", "on"),
        ("nothing", "null"),
        ("padded", " pass word "),
        ("padded_n", "3 "),
        ("tagged", "!!str a"),
        ("list", "[a, {b: 1}]"),
        ("odd", "*x: y #z"),
        ("token", "Swordfish"),
        ("pin", "0x10"),
    ];
    Variables {
        values: values.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        secret: ["token".into(), "pin".into()].into(),
        ..Variables::default()
    }
}

fn replace(variables: &Variables, secrets: &Secrets, text: &str) -> Result<Object, Vec<String>> {
    let mut object = Object(yaml::parse(text, FileName::new("f"), Dialect::Kubectl).unwrap().remove(0));
    let mut replacer = Replacer::new(variables, secrets);
    replacer.in_object(&mut object);
    replacer.finish().map(|()| object).map_err(|problems| problems.iter().map(Diagnostic::to_string).collect())
}

#[test]
fn every_form_expands() {
    for (text, want) in [
        ("${v} $v $ {v} $(v)", "Hello.tar.gz $v $ {v} $(v)"),
        ("$${v} $$v $$${n} $$$$", "${v} $v $3 $$"),
        ("${#v} ${lines}", "12 onetwo"),
        ("${v^^} ${v,,} ${v,} ${path^}", "HELLO.TAR.GZ hello.tar.gz hello.tar.gz A/b/c"),
        ("${no:=a} ${no:-b c} ${no=d} ${empty:-e} ${n:-f} ${no:=}", "a b c d e 3 "),
        ("${no:+a} ${n:+a} ${no:?b}", "a 3 b"),
        ("${no:=${other:-x-${n}}-y}", "x-3-y"),
        (
            "${v:6} ${v:0:5} ${v:${n}:2} ${v:1:-3} ${v:99}|${v:2:99} ${v:x}",
            "tar.gz Hello lo ello.tar |llo.tar.gz Hello.tar.gz",
        ),
        (
            "${v#*.} ${v##*.} ${v%.*} ${v%%.*} ${v#x} ${path##*/} ${v#[G-I]?}",
            "tar.gz gz Hello.tar Hello Hello.tar.gz c llo.tar.gz",
        ),
        (
            "${v/./-} ${v//./-} ${v/#Hello/x} ${v/%gz/xz} ${v/#tar/x}",
            "Hello-tar.gz Hello-tar-gz x.tar.gz Hello.tar.xz Hello.tar.gz",
        ),
        (r"${path//\//-} ${v//l/} ${n/#/v} ${v/Hello/${path}}", "a-b-c Heo.tar.gz v3 a/b/c.tar.gz"),
    ] {
        let expansion = expand(text, &variables()).unwrap();
        assert_eq!((&*expansion.text, expansion.undefined), (want, Vec::new()), "{text}");
    }
    for text in ["${", "${}", "${v", "${v-x}", "${a.b}", "${v:-${n}", "${#v:1}", "${v^x}"] {
        assert_eq!(expand(text, &variables()).err(), Some(Fault::Malformed), "{text}");
    }
    for (open, times) in [("${no:-", 100_000), ("${v///", 20)] {
        let text = open.repeat(times) + "x" + &"}".repeat(times);
        assert_eq!(expand(&text, &variables()).err(), Some(Fault::TooLarge), "{open}");
    }
}

#[test]
fn no_text_panics() {
    let pieces = ["${", "${v", "}", "$", ":", "-", "9223372036854775807", "/", "#", "%", "[", "*", "\\", "é", "^"];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..3000 {
        let text: String = (0..random.usize(1..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let expansion = expand(&text, &variables());
        assert!(has_syntax(&text) || expansion.unwrap().text == text);
    }
}

#[test]
fn the_result_is_read_as_yaml_again() {
    for (text, want) in [
        ("a: ${n}", r#"{"a":3}"#),
        ("a: '${n}'", r#"{"a":3}"#),
        ("{a: ${n}, b: [${on}, x${no:-${n},}y]}", r#"{"a":3,"b":[true,"x3,y"]}"#),
        ("a: ${quote}${n}${quote}", r#"{"a":"3"}"#),
        ("a: ${empty}", r#"{"a":null}"#),
        ("a: ${list}", r#"{"a":["a",{"b":1}]}"#),
        ("a: |\n  ${n}\n", r#"{"a":"3\n"}"#),
        ("a: '[${n}]'", r#"{"a":"[3]"}"#),
        ("a: ${odd}", r#"{"a":"*x: y #z"}"#),
        ("a: ${quote}", r#"{"a":"\""}"#),
        ("${n}: a\nx-${on}: b", r#"{"3":"a","x-on":"b"}"#),
    ] {
        assert_eq!(replace(&variables(), &Secrets::default(), text).unwrap().to_json(), want, "{text}");
    }
    let object = replace(&variables(), &Secrets::default(), "a: 1\nb: ${list}").unwrap();
    assert_eq!(object.items_at(&["b"])[1].get("b").unwrap().position.unwrap().to_string(), "f:2");
}

#[test]
fn the_field_and_the_quotes_decide_the_type() {
    for (spec, want) in [
        ("hostname: ${n}, subdomain: '${on}'", r#"{"hostname":"3","subdomain":"on"}"#),
        ("hostname: ${list}, subdomain: ${no:=1.10}", r#"{"hostname":"[a, {b: 1}]","subdomain":"1.10"}"#),
        ("hostname: ${quote}${n}${quote}", r#"{"hostname":"3"}"#),
        ("hostname: ${empty}, subdomain: '${empty}'", r#"{"hostname":null,"subdomain":""}"#),
        ("hostname: ${no:=null}, subdomain: '${no:=null}'", r#"{"hostname":null,"subdomain":"null"}"#),
        ("hostname: ${nothing}, subdomain: '${nothing}'", r#"{"hostname":null,"subdomain":"null"}"#),
        ("hostname: ${padded}, subdomain: '${padded}'", r#"{"hostname":"pass word","subdomain":" pass word "}"#),
        ("hostname: '${padded_n}', priority: '${padded_n}'", r#"{"hostname":"3 ","priority":3}"#),
        ("hostname: '${tagged}', subdomain: '${quote}${n}${quote}'", r#"{"hostname":"!!str a","subdomain":"3"}"#),
        ("priority: '${no:=0644}', hostPID: '${on}'", r#"{"hostPID":true,"priority":420}"#),
        ("priority: '${empty}', volumes: '${list}'", r#"{"priority":null,"volumes":["a",{"b":1}]}"#),
        ("free: ['${n}', '${no:=0012}', ${no:=0012}, '${on}', '${no:=true}']", r#"{"free":[3,"0012",10,"on",true]}"#),
    ] {
        let text = format!("apiVersion: v1\nkind: Pod\nspec: {{{spec}}}");
        let pod = replace(&variables(), &Secrets::default(), &text).unwrap();
        assert_eq!(pod.get("spec").unwrap().to_json(), want, "{spec}");
    }
}

#[test]
fn an_object_can_opt_out() {
    for (place, value) in [("labels", "disabled"), ("annotations", "Disabled")] {
        let text = format!("metadata: {{{place}: {{{SWITCH}: {value}}}}}\na: ${{no}} $$");
        assert_eq!(replace(&variables(), &Secrets::default(), &text).unwrap().str_at(&["a"]), Some("${no} $$"));
    }
}

#[test]
fn all_that_is_undefined_is_reported_unless_lenient() {
    let text = "z: ${one}${one}\na:\n- x${two^^}";
    let want = ["f:1: the variable `one` is not defined", "f:3: the variable `two` is not defined"];
    assert_eq!(replace(&variables(), &Secrets::default(), text).unwrap_err(), want);
    let lenient = Variables { lenient: true, ..variables() };
    assert_eq!(replace(&lenient, &Secrets::default(), text).unwrap().to_json(), r#"{"a":["x"],"z":null}"#);
    assert!(replace(&lenient, &Secrets::default(), "${n}: a\n3: b").unwrap_err()[0].contains("two keys"));
}

#[test]
fn what_derives_from_a_secret_is_secret() {
    let secrets = Secrets::default();
    secrets.add("pa$$word-${n}");
    let text = "a: x ${token^^} ${token:0:5} ${v/Hello/${token}} ${v,,}\nb: ${pin}\nc: pa$$word-${n}";
    replace(&variables(), &secrets, text).unwrap();
    let want = "0x10 16 SWORDFISH Sword Swordfish Swordfish.tar.gz pa$$word-${n} pa$word-3";
    assert_eq!(Vec::from_iter(secrets.all()).join(" "), want);
    secrets.add("pa${ss}word");
    let problems = replace(&variables(), &secrets, "a: pa${ss}word").unwrap_err();
    assert_eq!(problems, ["f:1: a variable in this secret value is not defined"]);
}
