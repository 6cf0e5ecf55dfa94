#include <chrono>
#include <fstream>
#include <thread>
#include <vector>

namespace app {
struct Logs {
    std::vector<std::ifstream *> kept;
    void add() { kept.push_back(new std::ifstream("/dev/zero")); } /* leak */
};
}

int main() {
    app::Logs logs;
    for (int i = 0; i < 60; i++) {
        logs.add();
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
}
