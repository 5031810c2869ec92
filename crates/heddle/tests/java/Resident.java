import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * A master that a directory steers. For each file `ask-N` it starts a container, which writes its id to `runs-N` and
 * stays. The file `finish` ends it, and the end of any container fails it.
 */
public class Resident {
  public static void main(String[] args) throws Exception {
    Path dir = Path.of(args[0]);
    YarnConfiguration conf = new YarnConfiguration();
    AMRMClient<ContainerRequest> master = AMRMClient.createAMRMClient();
    master.init(conf);
    master.start();
    NMClient node = NMClient.createNMClient();
    node.init(conf);
    node.start();
    master.registerApplicationMaster("here", 7, "");

    ContainerRequest ask = null;
    int started = 0;
    while (!Files.exists(dir.resolve("finish"))) {
      if (ask == null && Files.exists(dir.resolve("ask-" + started))) {
        ask = new ContainerRequest(Resource.newInstance(1024, 1), null, null, Priority.newInstance(started));
        master.addContainerRequest(ask);
      }
      AllocateResponse response = master.allocate(0);
      if (!response.getCompletedContainersStatuses().isEmpty()) {
        throw new IllegalStateException("containers ended: " + response.getCompletedContainersStatuses());
      }
      for (Container container : response.getAllocatedContainers()) {
        master.removeContainerRequest(ask);
        ask = null;
        Path runs = dir.resolve("runs-" + started++);
        node.startContainer(container, Unmanaged.running("echo " + container.getId() + " > " + runs + "; sleep 900"));
      }
      Thread.sleep(100);
    }
    master.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "", "");
    System.exit(0);
  }
}
