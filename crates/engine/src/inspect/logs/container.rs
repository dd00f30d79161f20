//! Reads the log of one container, and goes on where an earlier reading has ended.

use std::io;

use futures::stream::{self, BoxStream};
use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, StreamExt, TryStreamExt};
use jiff::Timestamp;
use windlass_manifest::{Diagnostic, Node, Object, ObjectId};

use super::LogOptions;
use crate::cluster::{Call, Cluster};

/// The bytes that are read of one line. The rest of it is dropped.
const LONGEST_RAW_LINE: u64 = 1 << 20;
const RUNNING: &str = "running";

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Container {
    pub pod: ObjectId,
    /// The pod's UID, since a StatefulSet uses a name again.
    uid: String,
    pub name: String,
}

/// How far a log has been shown. The server takes whole seconds, so a log that is opened again repeats some lines.
#[derive(Default)]
pub(super) struct Cursor {
    /// The time of the last line that was shown.
    time: Option<Timestamp>,
    /// How many lines with that very time were shown.
    shown: usize,
    /// How many of those have come in the present reading.
    seen: usize,
    /// The present reading has yet to get past what was shown.
    is_repeating: bool,
}

impl Cursor {
    /// Prepares for another reading of the same log.
    pub fn rewind(&mut self) {
        (self.seen, self.is_repeating) = (0, true);
    }

    /// Takes in a line of this time, and says whether it is new.
    pub fn advance(&mut self, time: Option<Timestamp>) -> bool {
        if self.is_repeating && time == self.time && self.seen < self.shown {
            self.seen += 1;
            return false;
        }
        if self.is_repeating && time < self.time {
            return false;
        }
        self.is_repeating = false;
        // A container's two streams may be logged slightly out of order.
        if time > self.time {
            (self.time, self.shown) = (time, 1);
        } else if time == self.time {
            self.shown += 1;
        }
        true
    }
}

pub(super) fn is_running(state: &str) -> bool {
    state.starts_with(RUNNING)
}

/// Takes the server's time stamp off a line.
pub(super) fn split_time(raw: &str) -> (Option<Timestamp>, &str) {
    let (stamp, text) = raw.split_once(' ').unwrap_or((raw, ""));
    stamp.parse().map_or((None, raw), |time| (Some(time), text))
}

impl Container {
    /// The pod's containers that have the wanted log, each with a text that changes when it starts or ends.
    pub fn all_of(pod: &Object, options: &LogOptions) -> Vec<(Self, String)> {
        let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| pod.items_at(&["status", list]));
        let mut containers = Vec::new();
        for status in statuses.into_iter().flatten() {
            let name = status.str_at(&["name"]).unwrap_or_default();
            let is_in = |state: &str| status.at(&["state", state]).is_some();
            let has_earlier_run = status.at(&["lastState", "terminated"]).is_some();
            let has_log = has_earlier_run || (!options.previous && (is_in(RUNNING) || is_in("terminated")));
            if has_log && options.container.as_ref().is_none_or(|wanted| wanted == name) {
                let restarts = status.get("restartCount").and_then(Node::as_i64).unwrap_or_default();
                let state = format!("{} {restarts}", if is_in(RUNNING) { RUNNING } else { "ended" });
                let uid = pod.metadata("uid").unwrap_or_default().into();
                containers.push((Self { pod: pod.id(), uid, name: name.into() }, state));
            }
        }
        containers
    }

    /// Streams the lines from `cursor` on, each with its time stamp. They are not masked.
    pub fn lines(
        &self,
        cluster: &Cluster,
        options: &LogOptions,
        cursor: &Cursor,
        follows: bool,
    ) -> BoxStream<'static, Result<String, Diagnostic>> {
        let mut query = vec![
            ("container", self.name.clone()),
            ("timestamps", true.to_string()),
            ("follow", follows.to_string()),
            ("previous", options.previous.to_string()),
        ];
        if let Some(time) = cursor.time {
            query.push(("sinceTime", format!("{time:.0}")));
        } else {
            query.extend(options.since.map(|since| ("sinceSeconds", since.as_secs().max(1).to_string())));
            query.extend(options.tail.map(|lines| ("tailLines", lines.to_string())));
        }
        let (cluster, pod) = (cluster.clone(), self.pod.clone());
        let subject = format!("cannot read the log of {}, container {}", self.pod, self.name);
        let opening = async move {
            let url = cluster.object_url(&pod, "v1").map_err(|why| why.message)?;
            let call = Call::get(format!("{url}/log")).accepting("*/*");
            let call = query.iter().fold(call, |call, (key, value)| call.query(key, value));
            let body = cluster.read_stream(&call).await.map_err(|why| why.message)?;
            let next = |mut body| async move { Ok(read_line(&mut body).await?.map(|line| (line, body))) };
            Ok::<_, String>(stream::try_unfold(body, next).map_err(|why: io::Error| why.to_string()))
        };
        stream::once(opening).try_flatten().map_err(move |why| Diagnostic::error(why).about(&subject)).boxed()
    }
}

/// Reads a line without its end. One that a broken connection has cut short is an error, since a secret value in it
/// may be cut too.
async fn read_line(body: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<String>> {
    let mut line = Vec::new();
    if (&mut *body).take(LONGEST_RAW_LINE).read_until(b'\n', &mut line).await? == 0 {
        return Ok(None);
    }
    let mut is_cut = line.last() != Some(&b'\n');
    while is_cut {
        let mut rest = Vec::new();
        (&mut *body).take(LONGEST_RAW_LINE).read_until(b'\n', &mut rest).await?;
        is_cut = rest.last().is_some_and(|byte| *byte != b'\n');
    }
    Ok(Some(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_is_opened_again_repeats_no_line_and_loses_none() {
        for (readings, want) in [
            (&[&[1, 2, 2][..], &[1, 2, 2, 2, 3]][..], &[1, 2, 2, 2, 3][..]),
            (&[&[5], &[], &[5], &[5, 6]], &[5, 6]),
            (&[&[2, 1, 3], &[2, 1, 3, 4]], &[2, 1, 3, 4]),
            (&[&[1], &[7, 6]], &[1, 7, 6]),
        ] {
            let mut cursor = Cursor::default();
            let mut shown = Vec::new();
            for reading in readings {
                shown.extend(reading.iter().filter(|second| cursor.advance(Timestamp::from_second(**second).ok())));
                cursor.rewind();
            }
            assert_eq!(shown.into_iter().collect::<Vec<i64>>(), want);
        }
    }

    #[tokio::test]
    async fn an_endless_line_is_cut_and_the_next_one_is_read() {
        let text = [&vec![b'x'; 3 << 20][..], b"\nnext\r\n\xff last"].concat();
        let mut body = futures::io::Cursor::new(text);
        assert_eq!(read_line(&mut body).await.unwrap().unwrap().len(), 1 << 20);
        assert_eq!(read_line(&mut body).await.unwrap().unwrap(), "next");
        assert_eq!(read_line(&mut body).await.unwrap().unwrap(), "\u{fffd} last");
        assert_eq!(read_line(&mut body).await.unwrap(), None);
    }
}
