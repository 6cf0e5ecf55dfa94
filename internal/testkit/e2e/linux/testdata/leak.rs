use std::{fs::File, mem, thread, time::Duration};

fn load() {
    mem::forget(File::open("/dev/zero").unwrap()); /* leak */
}

fn main() {
    for _ in 0..60 {
        load();
        thread::sleep(Duration::from_millis(10));
    }
}
