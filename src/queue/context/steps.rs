//! Durable steps: parts of a handler that run once, however often the handler does.

use super::round::Context;
use crate::rules::workflow::steps;
use crate::task::{Name, check_name};
use crate::{Failure, Json, Limit};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::sync::atomic::Ordering::SeqCst;

impl Context {
    /// Runs `work` and stores its result at once, or returns the result that an earlier run of this
    /// task stored under `name`: after a retry, a suspend or a crash.
    ///
    /// An error is not stored, so the step runs again with the next attempt. So does one that was cut
    /// short by a crash, or that saw [`should_stop`](Self::should_stop). A step commits nothing else of
    /// the round. Using a name twice in one run fails the task; in a loop, put the index in the name.
    ///
    /// A newly stored step gives the task all its attempts back.
    ///
    /// ```
    /// # use taskloom::{Kind, Queue};
    /// const ORDER: Kind<u32, String> = Kind::new("order").max_attempts(3);
    /// # let queue = Queue::builder().in_memory()?;
    /// queue.register(ORDER, |ctx, cents| {
    ///     let receipt: String = ctx.step("charge", || Ok(format!("charged {cents}")))?;
    ///     // If this fails, the next attempt does not charge again.
    ///     ctx.step("email", || Ok(println!("{receipt}")))?;
    ///     Ok(receipt)
    /// });
    /// assert_eq!(queue.submit(ORDER.task(250))?.wait()?, "charged 250");
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn step<T>(&self, name: &str, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
    {
        check_name("step", name).map_err(Failure::permanent)?;
        let name = Name::new(name);
        if !self.steps.lock().insert(name.clone()) {
            return Err(Failure::permanent(format!("the step {name:?} is used twice; give each step its own name")));
        }
        self.take_step(&name, work).inspect_err(|_| _ = self.steps.lock().remove(&name))
    }

    fn take_step<T>(&self, name: &Name, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
    {
        let access = self.access();
        let claim = self.claim;
        if let Some(stored) = access.read(|unit| steps::recall(unit, claim, name))? {
            return Ok(self.decode_stored(&stored)?);
        }
        // Work that could not be stored is not begun.
        self.check_not_told(name)?;
        let result = work()?;
        self.check_not_told(name)?;
        let json = Json::encode(&result, Limit::Output).map_err(Failure::permanent)?;
        // The first run gets what later ones will, so they cannot differ.
        let result = json.decode().map_err(Failure::permanent)?;
        let name = name.clone();
        access.write(move |unit| steps::store(unit, claim, &name, &json))?;
        self.has_stored_step.store(true, SeqCst);
        Ok(result)
    }

    fn check_not_told(&self, step: &str) -> Result<(), Failure> {
        match self.workplace.slot.told() {
            Some(_) => Err(format!("the step {step:?} was not stored, because its round was told to stop").into()),
            None => Ok(()),
        }
    }
}
