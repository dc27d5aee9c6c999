import java.security.MessageDigest;
import java.util.Base64;
import java.util.concurrent.Executors;
import org.eclipse.jetty.io.Content;
import org.eclipse.jetty.server.*;
import org.eclipse.jetty.util.Callback;
import org.eclipse.jetty.util.thread.QueuedThreadPool;

/** Jetty on virtual threads, at the given port. Each request leaves its carrier once. */
public class Web extends Handler.Abstract {
    public boolean handle(Request request, Response response, Callback done) throws Exception {
        Thread.yield();
        byte[] text = request.getHeaders().toString().repeat(20).getBytes();
        byte[] hash = MessageDigest.getInstance("SHA-512").digest(text);
        Content.Sink.write(response, true, Base64.getEncoder().encodeToString(hash), done);
        return true;
    }

    public static void main(String[] arguments) throws Exception {
        QueuedThreadPool pool = new QueuedThreadPool();
        pool.setVirtualThreadsExecutor(Executors.newVirtualThreadPerTaskExecutor());
        Server server = new Server(pool);
        ServerConnector connector = new ServerConnector(server);
        connector.setHost("127.0.0.1");
        connector.setPort(Integer.parseInt(arguments[0]));
        server.addConnector(connector);
        server.setHandler(new Web());
        server.start();
        System.out.println("ready");
        server.join();
    }
}
