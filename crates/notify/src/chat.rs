//! Gathers messages into one post for Slack or Teams. No text in it can become a mention, a link or markup.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::credentials::Credentials;
use crate::http::{Answer, Request};
use crate::{Destination, Message, shortened};

/// A post has this many lines at most, which keeps it within the limits of both services.
const MOST_LINES: usize = 20;
const LONGEST_LINE: usize = 400;
const LONGEST_TITLE: usize = 150;
/// The characters that Slack takes in one section.
const LONGEST_SECTION: usize = 3000;

/// What one post says.
struct Post {
    title: String,
    lines: Vec<String>,
    has_trouble: bool,
}

impl Post {
    /// The messages are all of one commit. Apps that have had trouble come first, and each one's lines keep their order.
    fn of(destination: &Destination, messages: &[Message]) -> Self {
        let mut sorted: Vec<_> = messages.iter().collect();
        let troubled: HashSet<_> = messages.iter().filter(|it| it.is_trouble).map(Message::unit).collect();
        sorted.sort_by_key(|message| !troubled.contains(&message.unit()));
        let line = |message: &&Message| {
            let unit = message.unit().map(|unit| format!(" {unit}")).unwrap_or_default();
            shortened(&format!("{:?}{unit}: {}", message.event, message.text), LONGEST_LINE)
        };
        let mut lines: Vec<_> = sorted.iter().take(MOST_LINES).map(line).collect();
        lines.extend((sorted.len() > MOST_LINES).then(|| format!("and {} more", sorted.len() - MOST_LINES)));
        let metadata = destination.alert().into_iter().flat_map(|alert| &alert.metadata).take(MOST_LINES / 2);
        lines.extend(metadata.map(|(key, value)| shortened(&format!("{key}: {value}"), LONGEST_LINE / 2)));

        // The last subject is masked with the most values. An app that gives none may have a value that nobody knows.
        let subjects: Option<Vec<_>> =
            messages.iter().filter(|it| it.app.is_some()).map(|it| it.subject.as_ref()).collect();
        let title = match (messages.first().and_then(Message::short_commit), subjects.and_then(|mut all| all.pop())) {
            (Some(commit), Some(subject)) => format!("Commit {commit}: {subject}"),
            (Some(commit), None) => format!("Commit {commit}"),
            (None, _) => "Windlass".into(),
        };
        Self { title: shortened(&title, LONGEST_TITLE), lines, has_trouble: messages.iter().any(|it| it.is_trouble) }
    }
}

pub(crate) fn slack(destination: &Destination, credentials: &Credentials, messages: &[Message]) -> Request {
    let Post { title, lines, has_trouble } = Post::of(destination, messages);
    let section = |text: &String| {
        let text = shortened(&escaped_for_slack(text), LONGEST_SECTION);
        json!({"type": "section", "text": {"type": "plain_text", "text": text, "emoji": false}})
    };
    let mut blocks: Vec<_> = lines.iter().map(section).collect();
    if let Some(link) = destination.link() {
        let text = format!("<{}|Open Windlass>", escaped_for_slack(link).replace('|', "%7C"));
        blocks.push(json!({"type": "context", "elements": [{"type": "mrkdwn", "text": text, "verbatim": true}]}));
    }
    let mut body = json!({
        "text": escaped_for_slack(&title),
        "mrkdwn": false,
        "unfurl_links": false,
        "attachments": [{
            "color": if has_trouble { "#c9302c" } else { "#2e8540" },
            "fallback": escaped_for_slack(lines.first().unwrap_or(&title)),
            "blocks": blocks,
        }],
    });
    let username = destination.alert().and_then(|alert| alert.username.as_deref());
    for (field, value) in [("channel", destination.channel()), ("username", username)] {
        if let Some(value) = value {
            body[field] = value.into();
        }
    }
    let request = request(credentials, &body);
    credentials
        .token
        .iter()
        .fold(request, |request, token| request.with_header("Authorization", format!("Bearer {token}")))
}

fn escaped_for_slack(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Slack's API answers 200 also to what it refuses, and then names the cause.
pub(crate) fn refusal_of_slack(answer: &Answer) -> Option<String> {
    let body: Value = serde_json::from_str(&answer.body).ok()?;
    let is_code = |cause: &&str| cause.len() < 50 && cause.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    (body["ok"] == false)
        .then(|| format!("it answers {}", body["error"].as_str().filter(is_code).unwrap_or("with an error")))
}

pub(crate) fn teams(destination: &Destination, credentials: &Credentials, messages: &[Message]) -> Request {
    let Post { title, lines, has_trouble } = Post::of(destination, messages);
    // A TextBlock would read its text as Markdown, and a TextRun does not.
    let block = |run: Value| json!({"type": "RichTextBlock", "inlines": [run]});
    let colour = if has_trouble { "Attention" } else { "Good" };
    let mut body = vec![block(json!({"type": "TextRun", "text": title, "weight": "Bolder", "color": colour}))];
    body.extend(lines.iter().map(|line| block(json!({"type": "TextRun", "text": line}))));
    let actions =
        destination.link().map(|link| json!({"type": "Action.OpenUrl", "title": "Open Windlass", "url": link}));
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.4",
        "msteams": {"width": "Full"},
        "body": body,
        "actions": Vec::from_iter(actions),
    });
    let attachment = json!({"contentType": "application/vnd.microsoft.card.adaptive", "content": card});
    request(credentials, &json!({"type": "message", "attachments": [attachment]}))
}

fn request(credentials: &Credentials, body: &Value) -> Request {
    Request { url: credentials.address.clone(), body: body.to_string(), ..Request::default() }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use windlass_formats::project::notify::{Notify, Service};
    use windlass_formats::reason::Reason;

    use super::*;
    use crate::destination::Origin;

    fn destination() -> Destination {
        let entry: Notify = serde_json::from_value(json!({"type": "slack"})).unwrap();
        Destination { id: String::new(), service: Service::Slack, origin: Origin::Project(Box::new(entry.into())) }
    }

    fn message(app: &str, event: Reason, text: &str) -> Message {
        Message {
            event,
            time: Timestamp::UNIX_EPOCH,
            app: Some(app.into()),
            target: None,
            revision: None,
            commit: None,
            subject: None,
            text: text.into(),
            occasion: String::new(),
            is_trouble: event == Reason::Unhealthy,
            is_of_repair: false,
            is_of_prune: false,
            document: None,
        }
    }

    #[test]
    fn trouble_comes_first_and_an_apps_last_line_is_its_state() {
        let messages = [("a", Reason::Applied), ("b", Reason::Recovered), ("b", Reason::Unhealthy)];
        let post = Post::of(&destination(), &messages.map(|(app, event)| message(app, event, "x")));
        assert_eq!(post.lines, ["Recovered b: x", "Unhealthy b: x", "Applied a: x"]);
    }

    #[test]
    fn a_post_about_a_thousand_apps_is_within_the_limits_of_both_chats() {
        let messages = |text: &str| vec![message("a", Reason::Unhealthy, &text.repeat(5000)); 1000];
        let body: Value =
            serde_json::from_str(&slack(&destination(), &Credentials::default(), &messages("&")).body).unwrap();
        let blocks = body["attachments"][0]["blocks"].as_array().unwrap();
        assert_eq!((blocks.len(), &blocks[20]["text"]["text"]), (21, &json!("and 980 more")));
        assert!(blocks.iter().all(|block| block["text"]["text"].as_str().unwrap().len() <= 3000));
        assert!(teams(&destination(), &Credentials::default(), &messages("語")).body.len() < 28_000);
    }
}
