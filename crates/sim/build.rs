//! Embeds the simulated driver, if the `embed` feature asks for that.

fn main() {
    rocr_debug_launcher::embed("rocr-sim-driver", "librocr_sim.so");
}
