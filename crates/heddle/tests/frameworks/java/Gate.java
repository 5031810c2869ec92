import java.io.IOException;

/** The jobs' side of gate.rs. */
final class Gate {
    private Gate() {}

    static void pass(String program) throws IOException, InterruptedException {
        if (new ProcessBuilder(program).inheritIO().start().waitFor() != 0) {
            throw new IOException("the gate " + program + " is gone");
        }
    }
}
