//! A queue that was opened before its process forked.

use crate::support::*;
use fork::Fork;
use taskloom::channel::PersistentChannels;

const NOTE: Kind<u32> = Kind::new("note");

on_shared_backends!(
    fn a_forked_child_is_refused_and_its_parent_works_on(backend: &Backend) {
        let start = backend.child(|| {
            let queue = backend.queue(1);
            note_inputs(&queue, NOTE);
            output(&queue.submit(NOTE.task(0)).unwrap());
            let channel = PersistentChannels::open(backend.location()).unwrap().channel("news");
            let Fork::Parent(child) = fork::fork().unwrap() else {
                let refusals = [
                    queue.submit(NOTE.task(1)).err(),
                    queue.counts(NOTE).err(),
                    queue.health().error,
                    channel.publish(1).err(),
                ];
                let refused = refusals.iter().flatten().filter(|error| error.to_string().contains("fork")).count();
                say(refused);
                drop(queue);
                std::process::exit(0);
            };
            fork::waitpid(child).unwrap();
            output(&queue.submit(NOTE.task(2)).unwrap());
            say(queue.counts(NOTE).unwrap().total());
        });
        let process = start();
        assert_eq!([process.hear::<u32>(), process.hear()], [4, 2]);
    }
);
