//! The splash screen, on an X server of the test's own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use zip::CompressionMethod::Deflated;

use super::PROBE;
use crate::harness::{MANIFEST, merapi, write_jar};

/// One white pixel.
const IMAGE: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\xff\xff\xff\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        // SAFETY: `kill` touches no memory. This signal lets the server remove its socket.
        unsafe { libc::kill(self.0.id().cast_signed(), libc::SIGTERM) };
        self.0.wait().unwrap();
    }
}

#[test]
fn an_option_or_a_manifest_names_the_image() {
    let mut xvfb = Command::new("Xvfb");
    xvfb.args(["-displayfd", "1", "-nolisten", "tcp", "-noreset"]).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = Server(xvfb.spawn().unwrap());
    let display = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("dot.gif"), IMAGE).unwrap();
    let class = fs::read(PROBE.join("Splash.class")).unwrap();
    let manifest = b"Manifest-Version: 1.0\nMain-Class: Splash\nSplashScreen-Image: inner.gif\n";
    let entries = [(MANIFEST, &manifest[..]), ("inner.gif", IMAGE), ("Splash.class", &class[..])];
    write_jar(&folder.path().join("app.jar"), Deflated, &entries);

    let (shown, place) = ("java.awt.Dimension[width=1,height=1] true", folder.path().canonicalize().unwrap());
    let place = place.display();
    for (arguments, expected) in [
        ("-jar app.jar", format!("{shown} jar:file:{place}/app.jar!/inner.gif\n")),
        ("-splash:dot.gif -jar app.jar", format!("{shown} file:{place}/dot.gif\n")),
        ("-splash:absent.gif -cp app.jar Splash", String::new()),
        ("-splash:app.jar -cp app.jar Splash", String::new()),
    ] {
        let mut java = merapi();
        java.current_dir(&folder).env("DISPLAY", format!(":{display}")).args(arguments.split(' '));
        java.assert().success().stdout(expected);
    }
}
