//! Requests that the API server passes on to a Service. Their answers are the Service's, so none is retried.

use http_body_util::{BodyExt, Limited};

use super::Cluster;
use super::connect::IN_CLUSTER;
use super::transport::{LoggedAttempt, describe_error};

impl Cluster {
    /// Whether this process runs in one of the cluster's pods, and so reaches its Services by their names.
    pub(crate) fn is_inside(&self) -> bool {
        self.context() == IN_CLUSTER
    }

    /// Sends `request`, and returns the status and a body of at most `limit` bytes.
    ///
    /// `proxy_path` is the start of the request's path, which leads to the Service. Only that is logged, since the rest
    /// may hold a secret argument of an analysis.
    pub(crate) async fn relay(
        &self,
        proxy_path: &str,
        request: http::Request<Vec<u8>>,
        limit: usize,
    ) -> Result<(u16, Vec<u8>), String> {
        let method = request.method().clone();
        let mut logged = LoggedAttempt::begin(&method, proxy_path, &self.mask);
        let answer = self.shared.transport.client.send(request.map(Into::into)).await;
        let (head, body) = answer.map_err(|why| describe_error(&why))?.into_parts();
        logged.answered(head.status);
        let body = Limited::new(body, limit).collect().await.map_err(|why| describe_error(&*why))?;
        Ok((head.status.as_u16(), body.to_bytes().into()))
    }
}
