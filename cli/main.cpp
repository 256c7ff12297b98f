// The command itself is a library, built for each width of vector. The loader picks the widest that this
// machine has.
int run_command(int argc, char** argv);

int main(int argc, char** argv) { return run_command(argc, argv); }
