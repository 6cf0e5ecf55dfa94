// Each snapshot shows more dialogs: a closed dialog still handles the clicks of the main window's button.
namespace Snapshots;

sealed class Button
{
    public event Action? Click;

    public void Press() => Click?.Invoke();
}

sealed class Label(string text)
{
    public string Text { get; set; } = text;
}

sealed class OptionsDialog
{
    readonly Label[] labels = [new("Name"), new("Colour"), new("Size")];
    readonly Button apply;

    public OptionsDialog(Button apply)
    {
        this.apply = apply;
        apply.Click += OnApply;
    }

    public void Detach() => apply.Click -= OnApply;

    void OnApply() => labels[0].Text = "Applied";
}

sealed class MainWindow(bool detach)
{
    readonly Button apply = new();

    public void ShowOptions()
    {
        var dialog = new OptionsDialog(apply);
        apply.Press();
        if (detach)
        {
            dialog.Detach(); // The fix.
        }
    }
}

static class Program
{
    static MainWindow? window;

    static void Main(string[] args)
    {
        var demo = new Demo(args);
        window = new MainWindow(detach: demo.Fixed);
        while (demo.Running)
        {
            window.ShowOptions();
            Thread.Sleep(100);
        }
    }
}
