using System;
using System.Collections.Generic;
using System.IO;
using System.Threading;
using System.Threading.Tasks;

class Cart
{
    readonly List<object> items = new();
    public Dictionary<int, List<Cart>> Groups { get; } = new();
    public event Action Changed;

    static void Main() { }

    void ThroughALocal() { var list = items; list.Add(new Cart()); }
    void ThroughAProperty() => Groups[1].Add(this);
    async Task AfterAnAwait() { var list = items; await Task.Yield(); list.Add("text"); }
    void Subscribes(Cart other) => other.Changed += ThroughALocal;
    void SubscribesAClosure(int n) => Changed += () => items.Add(n);
    void Waits(CancellationToken token) => Task.Delay(Timeout.InfiniteTimeSpan, token);
    void Uses() { using var file = File.OpenRead("a"); }
    void UsesSometimes(bool tidy) { var file = File.OpenRead("a"); try { file.ReadByte(); } finally { if (tidy) file.Dispose(); } }
}
