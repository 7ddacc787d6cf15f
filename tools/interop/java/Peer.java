import com.google.gson.Gson;
import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.InsecureServerCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.stub.ServerCalls;
import io.grpc.xds.XdsChannelCredentials;
import io.grpc.xds.XdsServerBuilder;
import io.grpc.xds.XdsServerCredentials;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.TimeUnit;

/** A stock gRPC for Java client and server that speaks the line protocol of process_test.go. */
public final class Peer {
  record Command(int id, Call call, Serve serve) {}

  record Call(
      int channel,
      String target,
      String method,
      Map<String, String> headers,
      double timeoutSeconds) {}

  record Serve(String address, String method, String response) {}

  record Reply(int id, int code, String message, String body, String setCookie) {}

  private static final Gson JSON = new Gson();

  private static final MethodDescriptor.Marshaller<byte[]> BYTES =
      new MethodDescriptor.Marshaller<>() {
        @Override
        public InputStream stream(byte[] message) {
          return new ByteArrayInputStream(message);
        }

        @Override
        public byte[] parse(InputStream stream) {
          try {
            return stream.readAllBytes();
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        }
      };

  private final Map<Integer, ManagedChannel> channels = new HashMap<>();

  private Peer() {}

  /** Runs the commands on standard input, until that ends. */
  public static void main(String[] args) throws IOException {
    Peer peer = new Peer();
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      Command command = JSON.fromJson(line, Command.class);
      if (command.serve() != null) {
        startServer(command.id(), command.serve());
      } else {
        peer.startCall(command.id(), command.call());
      }
    }
    System.exit(0);
  }

  private void startCall(int id, Call call) {
    ManagedChannel channel =
        channels.computeIfAbsent(
            call.channel(),
            unused ->
                Grpc.newChannelBuilder(
                        call.target(),
                        XdsChannelCredentials.create(InsecureChannelCredentials.create()))
                    .build());
    Metadata headers = new Metadata();
    if (call.headers() != null) {
      call.headers().forEach((name, value) -> headers.put(header(name), value));
    }
    long timeout = Math.round(call.timeoutSeconds() * 1000);
    CallOptions options = CallOptions.DEFAULT.withDeadlineAfter(timeout, TimeUnit.MILLISECONDS);
    ClientCall<byte[], byte[]> rpc = channel.newCall(unary(call.method()), options);
    rpc.start(new Reporter(id), headers);
    rpc.request(1);
    rpc.sendMessage(new byte[0]);
    rpc.halfClose();
  }

  /** Prints how a call ended. */
  private static final class Reporter extends ClientCall.Listener<byte[]> {
    private final int id;
    private byte[] body = new byte[0];
    private String setCookie = "";

    Reporter(int id) {
      this.id = id;
    }

    @Override
    public void onHeaders(Metadata headers) {
      setCookie = Objects.toString(headers.get(header("set-cookie")), "");
    }

    @Override
    public void onMessage(byte[] message) {
      body = message;
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      String encoded = Base64.getEncoder().encodeToString(body);
      String message = status.getDescription() + ": " + status.getCause();
      print(new Reply(id, status.getCode().value(), message, encoded, setCookie));
    }
  }

  /** Java's xDS server takes only a port, and listens on every address. */
  private static void startServer(int id, Serve serve) throws IOException {
    int port = Integer.parseInt(serve.address().substring(serve.address().lastIndexOf(':') + 1));
    MethodDescriptor<byte[], byte[]> method = unary(serve.method());
    byte[] response = Base64.getDecoder().decode(serve.response());
    ServerServiceDefinition service =
        ServerServiceDefinition.builder(method.getServiceName())
            .addMethod(
                method,
                ServerCalls.asyncUnaryCall(
                    (request, responses) -> {
                      responses.onNext(response);
                      responses.onCompleted();
                    }))
            .build();
    XdsServerBuilder.forPort(port, XdsServerCredentials.create(InsecureServerCredentials.create()))
        .addService(service)
        .build()
        .start();
    print(new Reply(id, 0, "", "", ""));
  }

  private static MethodDescriptor<byte[], byte[]> unary(String path) {
    return MethodDescriptor.newBuilder(BYTES, BYTES)
        .setType(MethodDescriptor.MethodType.UNARY)
        .setFullMethodName(path.substring(1))
        .build();
  }

  private static Metadata.Key<String> header(String name) {
    return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
  }

  private static void print(Reply reply) {
    System.out.println(JSON.toJson(reply));
  }
}
