//! Reading and sending messages in a round.

use super::Context;
use crate::rules::mail;
use crate::{Json, Limit, Result, TaskId};
use serde::Serialize;
use serde::de::DeserializeOwned;

impl Context {
    /// Takes the unread messages that came before this round began, oldest first. They count as read
    /// once the round commits.
    ///
    /// If one does not decode as `T`, none is taken; [`Json`] takes any.
    ///
    /// ```
    /// # use taskloom::{Kind, Outcome, Queue, Until};
    /// const REVIEW: Kind<(), bool> = Kind::new("review");
    /// # let queue = Queue::builder().in_memory()?;
    /// queue.register_resumable(REVIEW, |ctx, ()| match ctx.messages::<bool>()?.pop() {
    ///     Some(approved) => Ok(Outcome::Done(approved)),
    ///     None => Ok(Outcome::Suspend(Until::notified())),
    /// });
    /// let review = queue.submit(REVIEW.task(()))?;
    /// queue.notify(review.id(), &true)?;
    /// assert!(review.wait()?);
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn messages<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        let (id, mail) = (self.id(), self.record.0.more().mail);
        let unread = self.changes.as_ref().and_then(|changes| changes.mail_read).unwrap_or(mail.read)..mail.sent;
        if unread.is_empty() {
            return Ok(Vec::new());
        }
        let messages = self.holder().read(|unit| mail::read(unit, id, unread.clone()))?;
        let messages = messages.iter().map(Json::decode).collect::<Result<_>>()?;
        self.changes().mail_read = Some(mail.sent);
        Ok(messages)
    }

    /// Sends a message to a task when the round commits. An unknown id then fails this task.
    pub fn notify<T: Serialize + ?Sized>(&mut self, to: TaskId, message: &T) -> Result<()> {
        self.check_room()?;
        let message = Json::encode(message, Limit::Message)?;
        self.changes().messages.push((to, message));
        Ok(())
    }
}
