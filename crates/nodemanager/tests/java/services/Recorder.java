import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.nio.file.StandardOpenOption;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.server.api.ApplicationInitializationContext;
import org.apache.hadoop.yarn.server.api.ApplicationTerminationContext;
import org.apache.hadoop.yarn.server.api.AuxiliaryService;
import org.apache.hadoop.yarn.server.api.ContainerInitializationContext;
import org.apache.hadoop.yarn.server.api.ContainerTerminationContext;

/** An auxiliary service that writes all that it hears into the file `events` in its recovery path. */
public final class Recorder extends AuxiliaryService {
  public Recorder() {
    super("recorder");
  }

  @Override
  protected void serviceInit(Configuration conf) throws IOException {
    String cache = getAuxiliaryLocalPathHandler().getLocalPathForRead("usercache").getName();
    note("started " + ProcessHandle.current().pid() + " " + cache);
  }

  @Override
  public ByteBuffer getMetaData() {
    return UTF_8.encode(getConfig().get("recorder.title"));
  }

  @Override
  public void initializeApplication(ApplicationInitializationContext context) {
    note(context.getApplicationId() + " " + context.getUser() + " " + UTF_8.decode(context.getApplicationDataForService()));
    throw new IllegalStateException("a service's own fault must do no harm");
  }

  @Override
  public void stopApplication(ApplicationTerminationContext context) {
    note(context.getApplicationId() + " finished");
  }

  @Override
  public void initializeContainer(ContainerInitializationContext context) {
    note(context.getContainerId() + " " + context.getContainerType() + " " + context.getResource().getMemorySize());
  }

  @Override
  public void stopContainer(ContainerTerminationContext context) {
    note(context.getContainerId() + " ended");
  }

  @Override
  protected void serviceStop() {
    note("stopped");
  }

  private void note(String line) {
    try {
      Files.writeString(
          Paths.get(getRecoveryPath().toString(), "events"), line + "\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    } catch (IOException fault) {
      throw new UncheckedIOException(fault);
    }
  }
}
