import java.io.File;
import java.nio.ByteBuffer;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.server.api.ApplicationInitializationContext;
import org.apache.hadoop.yarn.server.api.ApplicationTerminationContext;
import org.apache.hadoop.yarn.server.api.AuxiliaryService;
import org.apache.spark.network.TransportContext;
import org.apache.spark.network.crypto.AuthServerBootstrap;
import org.apache.spark.network.sasl.ShuffleSecretManager;
import org.apache.spark.network.server.TransportServer;
import org.apache.spark.network.server.TransportServerBootstrap;
import org.apache.spark.network.shuffle.ExternalBlockHandler;
import org.apache.spark.network.util.MapConfigProvider;
import org.apache.spark.network.util.TransportConf;

/**
 * Spark's own shuffle server as an auxiliary service. PyPI's Spark has the server, but not the YarnShuffleService that
 * wraps it in Spark's full distribution. This one listens on the node's host name alone.
 */
public final class SparkShuffleService extends AuxiliaryService {
  private final ShuffleSecretManager secrets = new ShuffleSecretManager();
  private ExternalBlockHandler blocks;
  private TransportServer server;

  public SparkShuffleService() {
    super("spark_shuffle");
  }

  @Override
  protected void serviceInit(Configuration conf) throws Exception {
    TransportConf transport = new TransportConf("shuffle", new MapConfigProvider(conf.getValByRegex("^spark\\.")));
    blocks = new ExternalBlockHandler(transport, new File(getRecoveryPath().toString(), "executors"));
    List<TransportServerBootstrap> checks =
        conf.getBoolean("spark.authenticate", false) ? List.of(new AuthServerBootstrap(transport, secrets)) : List.of();
    String host = conf.get("yarn.nodemanager.hostname");
    int port = conf.getInt("spark.shuffle.service.port", 7337);
    server = new TransportContext(transport, blocks, true).createServer(host, port, checks);
  }

  @Override
  public void initializeApplication(ApplicationInitializationContext context) {
    secrets.registerApp(context.getApplicationId().toString(), context.getApplicationDataForService());
  }

  @Override
  public void stopApplication(ApplicationTerminationContext context) {
    secrets.unregisterApp(context.getApplicationId().toString());
    blocks.applicationRemoved(context.getApplicationId().toString(), false);
  }

  @Override
  public ByteBuffer getMetaData() {
    return ByteBuffer.allocate(0);
  }

  @Override
  protected void serviceStop() {
    if (server != null) {
      server.close();
    }
    if (blocks != null) {
      blocks.close();
    }
  }
}
