use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair};
use serde_json::json;
use windlass_formats::rendering::Rendering;
use windlass_manifest::Object;

use super::hashes::Recipe;
use super::template::{Spelling, decoded};
use super::{Keeping, Predecessor};
use crate::{App, Manifests};

fn now() -> Timestamp {
    "2030-01-01T00:00:00Z".parse().unwrap()
}

/// A Secret with the keys `0`, `1` and so on.
fn secret(name: &str, values: &[&str]) -> Object {
    let data = serde_json::Map::from_iter(
        values.iter().enumerate().map(|(key, it)| (key.to_string(), STANDARD.encode(it).into())),
    );
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}).into()
}

fn values_of(secret: &Object) -> Vec<String> {
    secret.entries_at(&["data"]).map(|(_, value)| decoded(value.as_str().unwrap()).unwrap()).collect()
}

fn deployment(annotations: serde_json::Value) -> Object {
    let pod = json!({"metadata": {"annotations": annotations}, "spec": {"containers": [{"name": "a"}]}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": pod}})
        .into()
}

fn rendered(first: Vec<Object>, second: Vec<Object>) -> Manifests {
    let alternates = second.into_iter().enumerate().filter(|(index, it)| *it != first[*index]).collect();
    Manifests { alternates, objects: first, ..Manifests::default() }
}

/// `live` has the objects of the first manifests.
fn settled(mut manifests: Manifests, live: Vec<Object>, keeping: Keeping) -> Vec<Object> {
    manifests.settle(&live.into_iter().enumerate().collect(), keeping, now());
    (0..manifests.objects.len()).map(|index| manifests.settled(index).unwrap()).collect()
}

fn upgraded(first: &[&str], second: &[&str], live: &[&str]) -> Vec<String> {
    let manifests = rendered(vec![secret("a", first)], vec![secret("a", second)]);
    values_of(&settled(manifests, vec![secret("a", live)], Keeping::Lasting)[0])
}

#[test]
fn a_password_stays_while_the_settings_around_it_change() {
    for (template, live, want) in [
        ("$", "set by hand!", "set by hand!"),
        ("db://app:$@db:5432/a", "db://app:o-ld@db:5432/a", "db://app:o-ld@db:5432/a"),
        ("db://app:$@db:5432/a", "db://app:old@mydb:5433/a", "db://app:old@db:5432/a"),
        ("db://new:$@db", "db://app:OldOld0000@db", "db://new:OldOld0000@db"),
        ("u2:$", "u1:OldOld0000", "u2:OldOld0000"),
        ("level=info\npw=$", "level=debug\npw=old\ngone=1", "level=info\npw=old"),
        ("pw=$", "pw=OldOld0000;ssl=true", "pw=OldOld0000"),
        ("[a]\npw=fixed\n[b]\npw=$\n", "[a]\npw=other\n[b]\npw=old\n", "[a]\npw=fixed\n[b]\npw=old\n"),
        ("second$", "firstOldOld0000", "secondOldOld0000"),
        ("second$", "secondOldOld0000", "secondOldOld0000"),
        ("$-2", "OldOld0000-1", "OldOld0000-2"),
        ("robert $ end", "alice Old-Old/00 end", "robert Old-Old/00 end"),
        ("pw=$", "pw=", "pw=Xk3pAAAA01"),
        ("$", "disabled", "Xk3pAAAA01"),
        ("level=info\npw=$", "level=info", "level=info\npw=Xk3pAAAA01"),
    ] {
        let [first, second] = ["Xk3pAAAA01", "9aQzBBBB02"].map(|password| template.replace('$', password));
        assert_eq!(upgraded(&[&first], &[&second], &[live]), [want], "{template}");
    }
}

#[test]
fn a_password_is_the_same_in_every_place_and_spelling() {
    let mut random = fastrand::Rng::with_seed(16);
    for round in 0..300 {
        let mut password = || {
            String::from_iter(
                (0..20).map(|_| if round % 2 == 0 { random.alphanumeric() } else { random.char('!'..='~') }),
            )
        };
        let [first, second, live] = [password(), password(), password()];
        let places = |password: &str| {
            let auth = STANDARD.encode(format!("user:{password}"));
            let mut places = vec![
                password.to_owned(),
                format!("host: db\npassword: {password}\n"),
                format!(r#"{{"auth": "{auth}"}}"#),
            ];
            places.extend([STANDARD.encode(password), Spelling::Sha1.of(password), Spelling::Sha256.of(password)]);
            places.push(format!("db://app:{}@db", Spelling::InQuery.of(password)));
            places
        };
        let [firsts, seconds] = [&first, &second].map(|it| places(it));
        let [firsts, seconds] = [&firsts, &seconds].map(|all| Vec::from_iter(all.iter().map(String::as_str)));
        assert_eq!(upgraded(&firsts, &seconds, &[&live]), places(&live), "{first} {second}");
    }
}

#[test]
fn the_release_that_is_live_keeps_each_place_and_restores_what_is_gone() {
    let objects = |password| ["a", "b", "c"].map(|name| secret(name, &[password])).to_vec();
    let mut manifests = rendered(objects("first"), objects("second"));
    manifests.applied = objects("stored").into_iter().enumerate().collect();
    let outcome =
        |live, keeping| Vec::from_iter(settled(manifests.clone(), live, keeping).iter().flat_map(values_of)).join(" ");
    let live = vec![secret("a", &["stored"]), secret("b", &["rotated"])];
    assert_eq!(outcome(live.clone(), Keeping::All), "stored rotated rotated");
    assert_eq!(outcome(live, Keeping::Lasting), "rotated rotated rotated");
    assert_eq!(outcome(Vec::new(), Keeping::All), "stored stored stored");
}

/// An authority, and a certificate with its key, that end in `year`.
fn certificates(host: &str, year: i32, month: u8) -> [String; 3] {
    let params = |hosts: &[&str]| {
        let mut params = CertificateParams::new(Vec::from_iter(hosts.iter().map(ToString::to_string))).unwrap();
        (params.not_before, params.not_after) =
            (rcgen::date_time_ymd(2029, 1, 1), rcgen::date_time_ymd(year, month, 20));
        params
    };
    let (authority_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    let mut authority = params(&[]);
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let own = authority.self_signed(&authority_key).unwrap().pem();
    let signed = params(&[host]).signed_by(&key, &Issuer::new(authority, authority_key)).unwrap().pem();
    [own, signed, key.serialize_pem()]
}

#[test]
fn certificates_are_kept_or_renewed_as_a_whole() {
    let [first, second, good, other] = [(); 4].map(|()| certificates("gate", 2031, 1));
    let mixed = |index: usize| std::array::from_fn(|it| if it == index { other[it].clone() } else { good[it].clone() });
    for (case, live, is_kept) in [
        ("good", good.clone(), true),
        ("seven weeks left", certificates("gate", 2030, 2), true),
        ("three weeks left", certificates("gate", 2030, 1), false),
        ("another host", certificates("old", 2031, 1), false),
        ("another authority", mixed(0), false),
        ("another key", mixed(2), false),
        ("no key", [good[0].clone(), good[1].clone(), String::new()], false),
    ] {
        // The authority gains a second place, as with a new webhook.
        let places = |all: &[String; 3]| [0, 1, 2, 0].map(|index| all[index].clone());
        let [firsts, seconds] = [&first, &second].map(places);
        let got = upgraded(
            &firsts.each_ref().map(String::as_str),
            &seconds.each_ref().map(String::as_str),
            &live.each_ref().map(String::as_str),
        );
        assert_eq!(got, places(if is_kept { &live } else { &first }), "{case}");
    }
}

#[test]
fn a_stored_certificate_falls_due_thirty_days_before_its_end() {
    let manifests = |month| {
        rendered(
            vec![secret("a", &[&certificates("a", 2030, month)[1]])],
            vec![secret("a", &[&certificates("a", 2030, month)[1]])],
        )
    };
    assert_eq!(
        [1, 2].map(|month| {
            let mut stored = manifests(month);
            stored.settle(&Default::default(), Keeping::Lasting, now());
            stored.has_certificate_due(now())
        }),
        [true, false]
    );
}

#[test]
fn a_salted_hash_follows_its_password() {
    let hash = |password: &str, salt: u8| bcrypt::hash_with_salt(password, 4, [salt; 16]).unwrap().to_string();
    for (given, is_kept) in [("old", true), ("new", false)] {
        let mut manifests = rendered(vec![secret("a", &[&hash(given, 1)])], vec![secret("a", &[&hash(given, 2)])]);
        manifests
            .charts
            .renderings
            .push(Rendering { passwords: vec!["x".into(), given.into()], ..Rendering::default() }.into());
        let got = values_of(&settled(manifests, vec![secret("a", &[&hash("old", 3)])], Keeping::Lasting)[0]).remove(0);
        assert_eq!((got == hash("old", 3), Recipe::Bcrypt(given.into()).gives(&got)), (is_kept, true), "{given}");
    }
    let got = upgraded(&["first", &hash("first", 1)], &["second", &hash("second", 2)], &["live"]);
    assert!(got[0] == "live" && Recipe::Bcrypt("live".into()).gives(&got[1]));
}

#[test]
fn a_checksum_follows_its_data_and_what_is_merely_new_is_renewed() {
    let objects = |password, setting, digit: &str, day| {
        let annotations = json!({"checksum": digit.repeat(64), "roll": format!("x{digit}yz"),
            "at": format!("2030-01-0{day}T10:00:00Z"), "epoch": format!("189345600{day}")});
        vec![secret("a", &[password, setting]), deployment(annotations)]
    };
    let live = objects("live", "same", "c", 3);
    for (setting, keeping, want) in [
        ("same", Keeping::All, ""),
        ("same", Keeping::Fitting, ""),
        ("same", Keeping::Lasting, "at epoch roll"),
        ("changed", Keeping::Lasting, "at checksum epoch roll"),
    ] {
        let manifests = rendered(objects("first", setting, "a", 1), objects("second", setting, "b", 2));
        let got = settled(manifests, live.clone(), keeping);
        let path = ["spec", "template", "metadata", "annotations"];
        let renewed =
            got[1].entries_at(&path).filter(|(key, value)| live[1].at(&path).unwrap().get(key) != Some(value));
        assert_eq!(Vec::from_iter(renewed.map(|(key, _)| key.as_str())).join(" "), want, "{setting} {keeping:?}");
    }
}

#[test]
fn a_list_in_any_order_hides_no_change() {
    for (live, want) in [("c=3,a=1,b=2", "c=3,a=1,b=2"), ("a=2,b=1,c=3", "a=1,b=2,c=3")] {
        let object = |text: &str| deployment(json!({"keys": text}));
        assert_eq!(
            settled(
                rendered(vec![object("a=1,b=2,c=3")], vec![object("b=2,c=3,a=1")]),
                vec![object(live)],
                Keeping::All
            ),
            [object(want)]
        );
    }
}

#[test]
fn a_rendering_is_compared_with_its_predecessor_apart_from_generated_values() {
    let app = App::new("shop", "shop").unwrap();
    let before = [secret("a", &["old", "x"]), secret("seed-kkkkk", &["y"])];
    let predecessor = Predecessor::of_helm(&app, &before);
    let manifests = |setting, name| {
        rendered(
            vec![secret("a", &["first", setting]), secret(name, &["y"])],
            vec![secret("a", &["second", setting]), secret("seed-bbbbb", &["y"])],
        )
    };
    assert_eq!(manifests("x", "seed-aaaaa").earlier_names(predecessor.ids()), [("aaaaa".into(), "kkkkk".into())]);
    for (setting, name, want) in [("x", "seed-kkkkk", true), ("z", "seed-kkkkk", false), ("x", "seed-aaaaa", false)] {
        let mut manifests = manifests(setting, name);
        predecessor.hand_down(&mut manifests, Keeping::Fitting, now());
        assert_eq!(predecessor.is_same_as(&manifests), want, "{setting} {name}");
    }
}

#[test]
fn each_user_keeps_the_own_password_when_others_come_and_go() {
    let layouts: [fn(&str, &str) -> String; 5] = [
        |user, password| format!("- name: {user}\n  password: {password}\n"),
        |user, password| format!("- password: {password}\n  role: any\n  user: {user}\n"),
        |user, password| format!("[{user}]\npassword = {password}\n"),
        |user, password| format!("{user}:{password}\n"),
        |user, password| format!("{user}: \"{password}\"\n"),
    ];
    for layout in layouts {
        let file = |users: &[&str], password: &dyn Fn(&str) -> String| {
            String::from_iter(users.iter().map(|it| layout(it, &password(it))))
        };
        let of =
            |release: &'static str| move |user: &str| Spelling::Sha256.of(&format!("{release}{user}"))[..16].to_owned();
        let before = ["bob", "carol"];
        for users in [&["alice", "bob", "carol"][..], &["bob", "dave", "carol"], &["carol"], &["carol", "bob"]] {
            let want = file(users, &|user| of(if before.contains(&user) { "live" } else { "first" })(user));
            assert_eq!(
                upgraded(&[&file(users, &of("first"))], &[&file(users, &of("second"))], &[&file(&before, &of("live"))]),
                [want]
            );
        }
    }
}

#[test]
fn an_argument_is_found_although_others_have_moved_it() {
    let pod = |arguments: &str| Object::from(json!({"kind": "Pod", "args": Vec::from_iter(arguments.split(' '))}));
    let manifests = rendered(
        vec![pod("--debug --token Xk3p --port=80 --cookie=Yy7u")],
        vec![pod("--debug --token 9aQz --port=80 --cookie=Lm2n")],
    );
    let got = settled(manifests, vec![pod("--token old1 --port=80 --more --cookie=old2")], Keeping::Lasting);
    assert_eq!(got, [pod("--debug --token old1 --port=80 --cookie=old2")]);
}

#[test]
fn a_setting_beside_a_value_or_among_lines_in_any_order_is_applied() {
    let ids = [
        "0f8fad5b-d9cb-469f-a165-70867728950e",
        "7c9e6679-7425-40de-944b-e07fc1f90ae7",
        "16fd2706-8baf-433b-82eb-8c7fada847da",
    ];
    assert_eq!(
        upgraded(&[&format!("2:{}", ids[0])], &[&format!("2:{}", ids[1])], &[&format!("1:{}", ids[2])]),
        [format!("2:{}", ids[2])]
    );
    let got = upgraded(
        &["blue=0\ngreen=100\npw=Xk3p\n"],
        &["green=100\nblue=0\npw=9aQz\n"],
        &["green=0\nblue=100\npw=old\n"],
    );
    assert_eq!(got, ["blue=0\ngreen=100\npw=old\n"]);
}

#[test]
fn a_hash_or_a_ciphertext_of_a_setting_follows_that() {
    let recipes: [fn(&str, &str) -> Recipe; 2] = [
        |salt, setting| Recipe::Sha(Spelling::Sha256, format!("{setting}:{salt}")),
        |key, setting| Recipe::Aes { key: key.into(), plain: setting.into() },
    ];
    for (recipe, setting) in recipes.iter().flat_map(|recipe| ["old", "new"].map(|setting| (recipe, setting))) {
        let object = |salt, setting| secret("a", &[salt, &recipe(salt, setting).make(salt).unwrap()]);
        let mut manifests = rendered(vec![object("Xk3pAAAA01", setting)], vec![object("9aQzBBBB02", setting)]);
        manifests.charts.renderings.push(Rendering { passwords: vec![setting.into()], ..Rendering::default() }.into());
        let got = settled(manifests, vec![object("live", "old")], Keeping::Lasting).remove(0);
        assert!(recipe("live", setting).gives(&values_of(&got)[1]), "{setting}");
        assert_eq!(got == object("live", "old"), setting == "old");
    }
}

#[test]
fn a_number_is_the_same_as_a_number_and_in_a_text() {
    let objects =
        |port: i64| vec![json!({"kind": "Service", "port": port}).into(), secret("a", &[&format!("http://a:{port}")])];
    let live = objects(31996).into_iter().take(1).collect();
    assert_eq!(settled(rendered(objects(31220), objects(30001)), live, Keeping::Lasting), objects(31996));
}

#[test]
fn what_is_derived_from_a_certificate_is_renewed_with_it() {
    let object = |host| {
        let [_, certificate, _] = certificates(host, 2031, 1);
        secret("a", &[&certificate, &Spelling::Sha1.of(&certificate), &Spelling::Unframed.of(&certificate)])
    };
    let first = object("new");
    let got = settled(rendered(vec![first.clone()], vec![object("new")]), vec![object("old")], Keeping::Lasting);
    assert_eq!(got, [first]);
}

#[test]
fn a_password_of_any_characters_is_quoted_as_it_needs() {
    let places = |password: &str, in_yaml: &str| {
        [password.to_owned(), format!("password: {in_yaml}\n"), json!({"password": password}).to_string()]
    };
    let [first, second] = [places("x#3p!AAA01", "x#3p!AAA01"), places("%aQz:BB,02", "'%aQz:BB,02'")];
    let [first, second] = [&first, &second].map(|all| all.each_ref().map(String::as_str));
    let want = places("it's \"old\"", "'it''s \"old\"'");
    assert_eq!(upgraded(&first, &second, &[&want[0]]), want);
    assert_eq!(upgraded(&first, &second, &["", "", &want[2]]), want);
}

#[test]
fn values_stay_apart_that_share_a_line_or_the_end_of_a_name() {
    assert_eq!(upgraded(&["Xk3p:2:Yy7u"], &["9aQz:2:Lm2n"], &["old1:1:old2"]), ["old1:2:old2"]);
    let got = upgraded(&["ADMIN_TOKEN=Xk3p\nTOKEN=Yy7u\n"], &["ADMIN_TOKEN=9aQz\nTOKEN=Lm2n\n"], &["TOKEN=old\n"]);
    assert_eq!(got, ["ADMIN_TOKEN=Xk3p\nTOKEN=old\n"]);
}

/// What two random values share by chance must never be taken for a setting.
#[test]
fn no_chance_likeness_of_two_renderings_loses_a_password() {
    let mut random = fastrand::Rng::with_seed(61);
    let printable = String::from_iter(' '..='~');
    let alphabets = ["0123456789", "0123456789abcdef", "abcdefghijklmnopqrstuvwxyz", &printable];
    let mut lost = Vec::new();
    for round in 0..1200 {
        let length = random.usize(8..33);
        let [first, second, live] = [(); 3].map(|()| match alphabets.get(round % 6) {
            Some(alphabet) => {
                String::from_iter((0..length).filter_map(|_| random.choice(alphabet.chars().collect::<Vec<_>>())))
            }
            None if round % 6 == 4 => STANDARD.encode(Vec::from_iter((0..length).map(|_| random.u8(..)))),
            None => format!(
                "{:08x}-{:04x}-4{:03x}-{:012x}",
                random.u32(..),
                random.u16(..),
                random.u16(..4096),
                random.u64(..1 << 48)
            ),
        });
        for template in ["$", "db://app:$@db/shop", "level=info\npassword=$\nport=1\n"] {
            let [first, second, live] = [&first, &second, &live].map(|it| template.replace('$', it));
            if upgraded(&[&first], &[&second], &[&live]) != [live.clone()] {
                lost.push([first, second, live]);
            }
        }
    }
    assert!(lost.is_empty(), "{} {:#?}", lost.len(), &lost[..lost.len().min(25)]);
}
