//! Requests that the API server passes on to a Service. Their answers are the Service's, so none is retried.

use http_body_util::{BodyExt, Limited};

use super::Cluster;
use super::transport::chain;

impl Cluster {
    /// Whether this process runs in one of the cluster's pods, and so reaches its Services by their names.
    pub(crate) fn is_inside(&self) -> bool {
        self.context() == "in-cluster"
    }

    /// The status, and a body of at most `limit` bytes.
    pub(crate) async fn relay(&self, request: http::Request<Vec<u8>>, limit: usize) -> Result<(u16, Vec<u8>), String> {
        let answer = self.shared.client.send(request.map(Into::into)).await.map_err(|why| chain(&why))?;
        let (head, body) = answer.into_parts();
        let body = Limited::new(body, limit).collect().await.map_err(|why| chain(&*why))?;
        Ok((head.status.as_u16(), body.to_bytes().into()))
    }
}
