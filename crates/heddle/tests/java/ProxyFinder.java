import java.lang.reflect.Proxy;
import java.util.Map;
import javax.servlet.FilterConfig;
import org.apache.hadoop.yarn.server.webproxy.amfilter.AmIpFilter;

/** Prints where the filter in a master would send a browser. The arguments are an id, and the pages' addresses. */
public class ProxyFinder {
  public static void main(String[] args) throws Exception {
    String base = "http://%s/proxy/" + args[0];
    Map<String, String> parameters =
        Map.of(
            "PROXY_HOSTS", "127.0.0.1",
            "PROXY_URI_BASES", base.formatted(args[1]) + "," + base.formatted(args[2]),
            "RM_HA_URLS", args[1] + "," + args[2]);
    Class<?>[] types = {FilterConfig.class};
    AmIpFilter filter = new AmIpFilter();
    filter.init(
        (FilterConfig)
            Proxy.newProxyInstance(
                ProxyFinder.class.getClassLoader(), types, (self, method, given) -> parameters.get(given[0])));
    System.out.println(filter.findRedirectUrl());
  }
}
