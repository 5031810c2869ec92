import java.nio.file.Files;
import java.nio.file.Path;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeSet;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.util.ConverterUtils;

/** Holds containers and a delegation token while the ResourceManager restarts. The file `args[0]` says that it has. */
public class Restarted extends Unmanaged {
  private final AMRMClient<ContainerRequest> master = masterClient();
  private final NMClient node = NMClient.createNMClient();
  private final List<Long> epochs = new ArrayList<>();
  private final TreeSet<Integer> exits = new TreeSet<>();

  Restarted() throws Exception {}

  public static void main(String[] args) throws Exception {
    new Restarted().run(Path.of(args[0]));
    System.exit(0);
  }

  private void run(Path flag) throws Exception {
    node.init(conf);
    node.start();
    master.registerApplicationMaster("here", 0, "");
    start("sleep 600");
    start("until [ -e " + flag + " ]; do sleep 0.1; done; exit 5");
    Token<?> delegated = as("ann", null, client -> ConverterUtils.convertFromYarn(
        client.getRMDelegationToken(new Text("oozie")), ClientRMProxy.getRMDelegationTokenService(conf)));
    say("> restart now", true);
    await(() -> Files.exists(flag));

    start("true");
    await(() -> call() != null && exits.size() == 2);
    say("> exits", exits);
    say("> epochs", epochs);
    say("> attempt", yarn.getApplicationReport(id).getCurrentApplicationAttemptId().getAttemptId());

    say("> submitted with the token by", as("bob", delegated, Restarted::submit));
    say("> renewed", as("oozie", null, client -> delegated.renew(conf) > System.currentTimeMillis()));
    as("ann", null, client -> {
      delegated.cancel(conf);
      return null;
    });
    say("> after the cancellation", failureOf(() -> as("bob", delegated, Restarted::submit)));
    say("> with a token for another service", as("bob", token, Restarted::submit));
  }

  private void start(String command) throws Exception {
    ContainerRequest ask = new ContainerRequest(Resource.newInstance(1024, 1), null, null, Priority.newInstance(1));
    master.addContainerRequest(ask);
    List<Container> granted = new ArrayList<>();
    await(() -> granted.addAll(call().getAllocatedContainers()));
    master.removeContainerRequest(ask);
    epochs.add(granted.get(0).getId().getContainerId() >> 40);
    node.startContainer(granted.get(0), running(command));
  }

  private AllocateResponse call() throws Exception {
    AllocateResponse response = master.allocate(0);
    response.getCompletedContainersStatuses().forEach(status -> exits.add(status.getExitStatus()));
    return response;
  }

  /** Returns whom the ResourceManager took the caller for. */
  private static String submit(YarnClient client) throws Exception {
    ApplicationSubmissionContext context = client.createApplication().getApplicationSubmissionContext();
    context.setUnmanagedAM(true);
    context.setAMContainerSpec(running("true"));
    return client.getApplicationReport(client.submitApplication(context)).getUser();
  }

  private interface Work<T> {
    T with(YarnClient client) throws Exception;
  }

  private <T> T as(String name, Token<?> held, Work<T> work) throws Exception {
    UserGroupInformation user = UserGroupInformation.createRemoteUser(name);
    if (held != null) {
      user.addToken(held.copyToken());
    }
    PrivilegedExceptionAction<T> action = () -> {
      YarnClient client = YarnClient.createYarnClient();
      client.init(conf);
      client.start();
      return work.with(client);
    };
    return user.doAs(action);
  }
}
