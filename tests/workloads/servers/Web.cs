// ASP.NET at the given address.
using System;
using System.Linq;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Logging;

var builder = WebApplication.CreateBuilder();
builder.Logging.ClearProviders();
var application = builder.Build();
application.MapGet("/{id}", (int id, HttpRequest request) =>
    request.Headers.ToDictionary(header => header.Key, header => $"{header.Value} {id}"));
application.Urls.Add(args[0]);
await application.StartAsync();
Console.WriteLine("ready");
Console.ReadLine();
