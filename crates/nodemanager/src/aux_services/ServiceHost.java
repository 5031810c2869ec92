import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.LocalDirAllocator;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.util.ApplicationClassLoader;
import org.apache.hadoop.util.ReflectionUtils;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.api.ApplicationInitializationContext;
import org.apache.hadoop.yarn.server.api.ApplicationTerminationContext;
import org.apache.hadoop.yarn.server.api.AuxiliaryLocalPathHandler;
import org.apache.hadoop.yarn.server.api.AuxiliaryService;
import org.apache.hadoop.yarn.server.api.ContainerInitializationContext;
import org.apache.hadoop.yarn.server.api.ContainerTerminationContext;
import org.apache.hadoop.yarn.server.api.ContainerType;

/** Runs a heddle NodeManager's Java services on the requests in its input, and ends when that does. See host.rs. */
public final class ServiceHost {
  private static final String LOCAL_DIRS = YarnConfiguration.NM_LOCAL_DIRS;

  /** Answers share one stream with all that is logged, whose lock keeps each of them whole. */
  private final PrintStream output = System.err;
  private final Map<String, Hosted> services = new LinkedHashMap<>();
  private Configuration conf;
  private File stateDir;
  private String mark;

  public static void main(String[] arguments) throws Exception {
    System.setOut(System.err);
    ServiceHost host = new ServiceHost();
    // This thread only reads, so that it sees the daemon go even while a service hangs.
    ExecutorService worker = Executors.newSingleThreadExecutor();
    try {
      new BufferedReader(new InputStreamReader(System.in, UTF_8))
          .lines()
          .forEach(line -> worker.execute(() -> host.answer(new Request(line))));
      worker.submit(() -> host.tellAll(AuxiliaryService::stop)).get(5, TimeUnit.SECONDS);
    } finally {
      Runtime.getRuntime().halt(0);
    }
  }

  private void answer(Request request) {
    try {
      String answer = handle(request);
      output.print("\n" + mark + answer + "\n");
    } catch (Throwable fault) {
      fault.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  private String handle(Request request) {
    switch (request.verb) {
      case "configure":
        configure(request);
        break;
      case "start":
        return start(request.text(), request.text(), request.text(), request.text());
      case "initializeApplication":
        initializeApplication(ApplicationId.fromString(request.text()), request.text(), request.text(), request.bytes());
        break;
      case "stopApplication":
        ApplicationId id = ApplicationId.fromString(request.text());
        tellAll(service -> service.stopApplication(new ApplicationTerminationContext(id)));
        break;
      default:
        notifyOfContainer(request);
    }
    return "done";
  }

  private void configure(Request request) {
    mark = request.text();
    stateDir = new File(request.text());
    String localDirs = request.text();
    conf = new YarnConfiguration();
    while (request.hasMore()) {
      conf.set(request.text(), request.text());
    }
    conf.set(LOCAL_DIRS, localDirs);
    DefaultMetricsSystem.initialize("NodeManager");
  }

  private String start(String name, String className, String classpath, String systemClasses) {
    Base64.Encoder base64 = Base64.getEncoder();
    try {
      ClassLoader loader = ClassLoader.getSystemClassLoader();
      if (!classpath.isEmpty()) {
        List<String> shared = systemClasses.isEmpty() ? List.of() : List.of(systemClasses.split(","));
        loader = new ApplicationClassLoader(classpath, loader, shared);
      }
      AuxiliaryService service = load(name, className, loader);
      ByteBuffer metadata = service.getMetaData();
      services.put(name, new Hosted(service, loader));
      return metadata == null ? "done" : "done " + UTF_8.decode(base64.encode(metadata.duplicate()));
    } catch (Throwable fault) {
      fault.printStackTrace();
      return "failed " + base64.encodeToString(explain(fault, name).getBytes(UTF_8));
    }
  }

  private AuxiliaryService load(String name, String className, ClassLoader loader) throws Throwable {
    Thread.currentThread().setContextClassLoader(loader);
    Configuration own = new Configuration(conf);
    own.setClassLoader(loader);
    Class<? extends AuxiliaryService> type = Class.forName(className, true, loader).asSubclass(AuxiliaryService.class);
    AuxiliaryService service = ReflectionUtils.newInstance(type, own);
    service.setAuxiliaryLocalPathHandler(new LocalPaths(conf));
    service.setRecoveryPath(new Path(Files.createDirectories(new File(stateDir, name).toPath()).toString()));
    service.init(own);
    service.start();
    // Spark's service only notes that it could not take its port, and then seems to run.
    if (service.getFailureCause() != null) {
      service.stop();
      throw service.getFailureCause();
    }
    return service;
  }

  private static String explain(Throwable fault, String name) {
    List<String> causes = new ArrayList<>();
    for (Throwable cause = fault; cause != null && causes.size() < 4; cause = cause.getCause()) {
      causes.add(cause.toString());
    }
    String advice = ". Add its jar to yarn.nodemanager.aux-services." + name + ".classpath";
    return String.join(", from ", causes) + (fault instanceof ClassNotFoundException ? advice : "");
  }

  private void initializeApplication(ApplicationId id, String name, String user, byte[] data) {
    if (services.containsKey(name)) {
      ApplicationInitializationContext context = new ApplicationInitializationContext(user, id, ByteBuffer.wrap(data));
      services.get(name).tell(service -> service.initializeApplication(context));
    }
  }

  private void notifyOfContainer(Request request) {
    ContainerId id = ContainerId.fromString(request.text());
    String user = request.text();
    Resource size = Resource.newInstance(Long.parseLong(request.text()), (int) Long.parseLong(request.text()));
    ContainerType type = ContainerType.valueOf(request.text());
    if (request.verb.equals("initializeContainer")) {
      tellAll(service -> service.initializeContainer(new ContainerInitializationContext(user, id, size, type)));
    } else {
      tellAll(service -> service.stopContainer(new ContainerTerminationContext(user, id, size, type)));
    }
  }

  private void tellAll(Consumer<AuxiliaryService> call) {
    services.values().forEach(hosted -> hosted.tell(call));
  }

  private static final class Request {
    final String verb;
    private final Iterator<String> fields;

    Request(String line) {
      fields = Arrays.asList(line.split(" ", -1)).iterator();
      verb = fields.next();
    }

    boolean hasMore() {
      return fields.hasNext();
    }

    byte[] bytes() {
      return Base64.getDecoder().decode(fields.next());
    }

    String text() {
      return new String(bytes(), UTF_8);
    }
  }

  private static final class Hosted {
    private final AuxiliaryService service;
    private final ClassLoader loader;

    Hosted(AuxiliaryService service, ClassLoader loader) {
      this.service = service;
      this.loader = loader;
    }

    /** One application's bad data must not end a service for the others. */
    void tell(Consumer<AuxiliaryService> call) {
      Thread.currentThread().setContextClassLoader(loader);
      try {
        call.accept(service);
      } catch (Exception | LinkageError fault) {
        fault.printStackTrace();
      }
    }
  }

  /** Hadoop's allocator passes over a directory that it cannot write to, so reads do without it. */
  private static final class LocalPaths implements AuxiliaryLocalPathHandler {
    private final LocalDirAllocator allocator = new LocalDirAllocator(LOCAL_DIRS);
    private final Configuration conf;

    LocalPaths(Configuration conf) {
      this.conf = conf;
    }

    @Override
    public Path getLocalPathForRead(String path) throws IOException {
      for (Path found : getAllLocalPathsForRead(path)) {
        return found;
      }
      throw new IOException(path + " is in none of the local directories");
    }

    // Hadoop's older versions lack this method, so it cannot be marked as an override.
    public Iterable<Path> getAllLocalPathsForRead(String path) {
      List<Path> found = new ArrayList<>();
      for (String root : conf.getTrimmedStrings(LOCAL_DIRS)) {
        if (new File(root, path).exists()) {
          found.add(new Path(new File(root, path).getPath()));
        }
      }
      return found;
    }

    @Override
    public Path getLocalPathForWrite(String path) throws IOException {
      return allocator.getLocalPathForWrite(path, conf);
    }

    @Override
    public Path getLocalPathForWrite(String path, long size) throws IOException {
      return allocator.getLocalPathForWrite(path, size, conf);
    }
  }
}
