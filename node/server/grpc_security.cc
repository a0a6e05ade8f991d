#include "node/server/grpc_security.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>

#include "fmt/core.h"
#include "grpcpp/security/server_credentials.h"
#include "node/security/credentials.h"

namespace chord {
namespace {

constexpr auto kOpenServices = std::to_array<std::string_view>({
    "/chord.v1.KeyValue/",
    "/grpc.health.v1.Health/",
    "/grpc.reflection.v1.ServerReflection/",
    "/grpc.reflection.v1alpha.ServerReflection/",
});
constexpr auto kOpenMethods = std::to_array<std::string_view>({
    "/chord.v1.Admin/GetRing",
    "/chord.v1.Admin/GetReport",
    "/chord.v1.Admin/GetFingers",
    "/chord.v1.Admin/Lookup",
});

std::string_view View(const grpc::string_ref& text) { return {text.data(), text.size()}; }

bool IsOpenToApplications(std::string_view path) {
  return std::ranges::any_of(kOpenServices, [&](auto open) { return path.starts_with(open); }) ||
         std::ranges::find(kOpenMethods, path) != kOpenMethods.end();
}

Role RoleOfCaller(const grpc::AuthContext& context) {
  const std::vector<grpc::string_ref> pem =
      context.FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
  const auto chain = ParseCertificates(pem.empty() ? "" : View(pem.front()), "");
  return chain.ok() ? RoleOf(*chain->front()) : Role::kApplication;
}

class Gate final : public grpc::AuthMetadataProcessor {
 public:
  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext* context, OutputMetadata*,
                       OutputMetadata*) override {
    const auto path = metadata.find(":path");
    if ((metadata.count(":path") == 1 && IsOpenToApplications(View(path->second))) ||
        RoleOfCaller(*context) != Role::kApplication) {
      return grpc::Status::OK;
    }
    return {grpc::PERMISSION_DENIED,
            "permission denied: this needs an admin's certificate, such as DIR/client from `chord "
            "certs`, and this one is an application's"};
  }
};

std::string PathOf(int fd) { return fmt::format("/proc/self/fd/{}", fd); }

// Makes `fd` stand for a new file with this content, in one step. The first call chooses `fd`.
absl::Status Replace(int& fd, const std::string& content) {
  const int file = memfd_create("tls", MFD_CLOEXEC);
  const bool ok =
      file >= 0 && write(file, content.data(), content.size()) == std::ssize(content) &&
      (fd < 0 ? (fd = fcntl(file, F_DUPFD_CLOEXEC, 0)) : dup3(file, fd, O_CLOEXEC)) >= 0 &&
      access(PathOf(fd).c_str(), R_OK) == 0;
  const int error = errno;
  if (file >= 0) close(file);
  if (ok) return absl::OkStatus();
  return absl::InternalError("can't hand the certificates to gRPC through /proc/self/fd: " +
                             std::generic_category().message(error));
}

}  // namespace

absl::Status GrpcSecurity::Update(const Credentials& credentials) {
  absl::Status status = Replace(trust_fd_, credentials.trust_pem());
  status.Update(Replace(identity_fd_, credentials.chain_pem() + credentials.key_pem()));
  return status;
}

std::shared_ptr<grpc::ServerCredentials> GrpcSecurity::NewServerCredentials() const {
  constexpr unsigned kRefreshSeconds = 1;
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          PathOf(identity_fd_), PathOf(identity_fd_), PathOf(trust_fd_), kRefreshSeconds));
  options.watch_root_certs();
  options.watch_identity_key_cert_pairs();
  options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  std::shared_ptr<grpc::ServerCredentials> credentials =
      grpc::experimental::TlsServerCredentials(options);
  credentials->SetAuthMetadataProcessor(std::make_shared<Gate>());
  return credentials;
}

}  // namespace chord
